"""The shapes of all replies: plain JSON values, as the routes give and the clients return them."""

from fogsieve.replies.backbone import BackboneStatus, MovePlan, SitePlan, SiteProgress
from fogsieve.replies.cameras import (
    CameraRow,
    CameraSpec,
    Event,
    FoundThing,
    FrameAnswer,
    FrameAnswers,
    Mark,
    MarkedFrame,
    MarksLesson,
    RegionAnswer,
    RegionEdit,
    RegionLesson,
    RegionRow,
    RegionSpec,
)
from fogsieve.replies.fleet import ClassRow, HeadRow, Invitation, NodeRow, RoundRow, SiteRegion
from fogsieve.replies.history import History, Timeline
from fogsieve.replies.inbox import InboxItem, InboxOffer, TaughtClass, TaughtPicture, TaughtPictures
from fogsieve.replies.messages import (
    AffectedMessages,
    MessageRow,
    RecipientRow,
    RecipientSpec,
    RuleRow,
    RuleSpec,
)
from fogsieve.replies.outlets import Affected, OutletRow, SetAside
from fogsieve.replies.predicting import ClassScore, Evaluation, Guess, Mistake, Predictions, Result
from fogsieve.replies.quality import (
    Confusion,
    NamedScore,
    NodeScore,
    Quality,
    RegionScore,
    Score,
    TrafficScore,
)
from fogsieve.replies.status import Link, NodeHead, NodeStatus, ServerStatus, Training
from fogsieve.replies.teaching import Closing, Lesson, Rejection, Unanswered, Upload

FOG_URL = "http://127.0.0.1:8000"
SERVER_URL = "http://127.0.0.1:8080"

__all__ = [
    "FOG_URL",
    "SERVER_URL",
    "Affected",
    "AffectedMessages",
    "BackboneStatus",
    "CameraRow",
    "CameraSpec",
    "ClassRow",
    "ClassScore",
    "Closing",
    "Confusion",
    "Evaluation",
    "Event",
    "FoundThing",
    "FrameAnswer",
    "FrameAnswers",
    "Guess",
    "HeadRow",
    "History",
    "InboxItem",
    "InboxOffer",
    "Invitation",
    "Lesson",
    "Link",
    "Mark",
    "MarkedFrame",
    "MarksLesson",
    "MessageRow",
    "Mistake",
    "MovePlan",
    "NamedScore",
    "NodeHead",
    "NodeRow",
    "NodeScore",
    "NodeStatus",
    "OutletRow",
    "Predictions",
    "Quality",
    "RecipientRow",
    "RecipientSpec",
    "RegionAnswer",
    "RegionEdit",
    "RegionLesson",
    "RegionRow",
    "RegionScore",
    "RegionSpec",
    "Rejection",
    "Result",
    "RoundRow",
    "RuleRow",
    "RuleSpec",
    "Score",
    "ServerStatus",
    "SetAside",
    "SitePlan",
    "SiteProgress",
    "SiteRegion",
    "TaughtClass",
    "TaughtPicture",
    "TaughtPictures",
    "Timeline",
    "TrafficScore",
    "Training",
    "Unanswered",
    "Upload",
]

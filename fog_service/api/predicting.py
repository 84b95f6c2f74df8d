"""The route that labels pictures."""

from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic_core import to_json

from fog_service.api.receiving import Receiver, form_schema
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.pipeline.predict import Question, predict
from fog_service.pipeline.prefetch import Batches
from fog_service.uploads.pictures import UploadedForm
from fogsieve import limits
from fogsieve.errors import TooLargeError
from fogsieve.replies import Predictions

Strictness = Annotated[
    float, Query(ge=0, le=10, description="A picture is unknown where novelty × this passes 1.")
]
Keep = Annotated[bool, Query(alias="inbox", description="Let the inbox keep small copies.")]


def routes(node: Node, inbox: Inbox) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["predict"])
    receiver = Receiver(node.settings.data)

    @router.post("/predict", response_model=Predictions, openapi_extra=form_schema())
    async def predict_images(
        request: Request,
        top: Annotated[int, Query(ge=1)] = 5,
        encoding: str | None = None,
        strictness: Strictness = 1,
        keep: Keep = False,
    ) -> Response:
        """Label images, in request order. One may be the bare body, as cameras send it."""
        node.head.require()
        if keep:
            inbox.require()
        async with receiver.receive(request, from_camera=True) as form:
            classifier = node.head.require()
            top = min(top, len(classifier.head.classes))
            batches = _within_limit(form, top, encoding)
            asked = Question(top, strictness, inbox.notice, keep)
            answered = predict(node, classifier, batches, asked, receiver.room_for(form))
            # JSON is made batch by batch: an archive's answers as objects would be huge.
            async with aclosing(answered):
                results = b",".join([to_json(some)[1:-1] async for some in answered])
        reply = b'{"head":%d,"results":[%b]}' % (classifier.head.version, results)
        return Response(reply, media_type="application/json")

    return router


async def _within_limit(form: UploadedForm, top: int, encoding: str | None) -> Batches:
    """The request's batches, unless its reply would be too large."""
    async for batch in form.batches(labelled=False, encoding=encoding):
        if form.count * top > limits.REPLY_GUESSES:
            raise TooLargeError(
                f"a reply may list at most {limits.REPLY_GUESSES:,} classes in all, and {top:,} for"
                f" each of {form.count:,} pictures are more: lower `top`, or send them in parts"
            )
        yield batch

"""The routes that only look: the node's status, its accuracy, and its model as a file."""

import asyncio

from fastapi import APIRouter, Response

from fog_service.events.outlets import Outlets
from fog_service.inbox import audit
from fog_service.inbox.inbox import Inbox
from fog_service.messages.messenger import Messenger
from fog_service.node import Node
from fog_service.status import status
from fogsieve.link import quality
from fogsieve.replies import NodeStatus, Quality


def routes(node: Node, inbox: Inbox, outlets: Outlets, messenger: Messenger) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["look"])

    @router.get("/status")
    async def node_status() -> NodeStatus:
        """Totals, the head, the outbox, the link and the outlets."""
        rows = await outlets.rows(), await messenger.recipients()
        return await asyncio.to_thread(status, node, await node.judge.get(), *rows)

    @router.get("/quality")
    async def node_quality() -> Quality:
        """Accuracy on what this node is asked to classify, and which classes need labels."""
        classes, name = node.head.require().head.classes, node.link.name or "this node"
        readings = await inbox.readings()
        scores = await asyncio.to_thread(node.head.scores)
        judge = await node.judge.get()
        doubted = audit.doubted(await asyncio.to_thread(inbox.traffic.answered, judge))
        regions = await node.db.reading(audit.by_region, inbox.traffic, judge)
        return quality.assess(classes, {name: scores}, {name: readings}, doubted) | {
            "regions": regions
        }

    @router.get("/model.onnx", response_class=Response)
    def export_classifier() -> Response:
        """The backbone and the head as one ONNX model."""
        from fog_service.classifier.onnx_export import classifier_onnx  # onnx is slow to import

        model = classifier_onnx(node.backbone.extractor.onnx, node.head.require().head)
        return Response(model, media_type="application/octet-stream")

    return router

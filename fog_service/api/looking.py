"""The routes that only look: the node's status, its accuracy, and its model as a file."""

from fastapi import APIRouter, Response

from fog_service.node import Node
from fog_service.status import status
from fogsieve.link import quality
from fogsieve.replies import NodeStatus, Quality


def routes(node: Node) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["look"])

    @router.get("/status")
    def node_status() -> NodeStatus:
        """Totals, the head, the outbox and the link."""
        return status(node)

    @router.get("/quality")
    def node_quality() -> Quality:
        """Accuracy on this node's images that the head was not trained on."""
        return quality.assess(node.head.require().head.classes, {"this node": node.head.scores()})

    @router.get("/model.onnx", response_class=Response)
    def export_classifier() -> Response:
        """The backbone and the head as one ONNX model."""
        from fog_service.classifier.onnx_export import classifier_onnx  # onnx is slow to import

        model = classifier_onnx(node.backbone.extractor.onnx, node.head.require().head)
        return Response(model, media_type="application/octet-stream")

    return router

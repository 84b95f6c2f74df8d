"""What people write without fogsieve: python -m benchmarks.cameras.usual_script URL

OpenCV grabs every frame and retrieves one a second. ONNX Runtime runs the node's own CNN on each
region of it, on one thread, which is its cheapest. It prints a line for each look.
"""

import os
import sys
import time

import cv2
import onnxruntime

from benchmarks.cameras.footage import BOXES
from fog_service.features.backbones import default_cache, export

os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
onnxruntime.disable_telemetry_events()
cv2.setNumThreads(1)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
model = export("default", default_cache())
session = onnxruntime.InferenceSession(model.onnx, options)
capture, due = cv2.VideoCapture(sys.argv[1]), 0
while capture.grab():
    if time.monotonic() >= due:
        due = int(time.monotonic()) + 1
        _, frame = capture.retrieve()
        for box in BOXES.values():
            pixels = cv2.cvtColor(cv2.resize(box.cut(frame), (model.side,) * 2), cv2.COLOR_BGR2RGB)
            session.run(None, {"pixels": pixels[None]})
        print("looked", flush=True)

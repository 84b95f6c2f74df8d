"""The limits on input, as docs/reliability.md states them."""

REQUEST_BYTES = 4 * 2**30
REQUEST_FILES = 10_000
IMAGE_BYTES = 128 * 2**20
IMAGE_PIXELS = 120_000_000
ARCHIVE_BYTES = 16 * 2**30  # expanded
ARCHIVE_ENTRIES = 200_000
LABEL_CHARACTERS = 128
CLASSES = 5_000
ROUND_IMAGES = 100_000
GROUP_IMAGES = 2_000
PARCEL_IMAGES = 4_000
PARCEL_BYTES = 256 * 2**20
DIMENSIONS = 32_768
REPLY_GUESSES = 1_000_000  # pictures times `top`, in one prediction
CAMERAS = 256  # of one node
REGIONS = 256  # of one camera
NAME_CHARACTERS = 64  # of a camera or a region
FRAME_BYTES = 32 * 2**20  # one picture from a camera
EVENTS = 100_000  # kept on a node
REQUESTS_AT_ONCE = 64  # of uploads, and of predictions

/* Loaded with LD_PRELOAD, this makes the file $DEVICE act as a V4L2 camera of 64 x 48 pixels.
 *
 * The file is the driver's buffers, which FFmpeg maps and unmaps as it would a real device's. Each
 * holds one frame of $BYTES bytes. The camera is set to the format $FORMAT, and offers YUYV too, in
 * which it would deliver nothing sound. Every third frame is damaged, and after $FRAMES frames the
 * camera is unplugged.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BUFFERS = 8, BUFFER_BYTES = 65536 };
static int queued[BUFFERS], frames;
static __u32 chosen;

static int fail(int cause) {
    errno = cause;
    return -1;
}

static int is_device(int file) {
    struct stat a, b;
    return !fstat(file, &a) && !stat(getenv("DEVICE"), &b) && a.st_ino == b.st_ino &&
           a.st_dev == b.st_dev;
}

static int next_frame(struct v4l2_buffer *buffer, __u32 own) {
    if (++frames > atoi(getenv("FRAMES"))) return fail(ENODEV);
    usleep(20000);
    for (int index = 0; index < BUFFERS; index++) {
        if (!__atomic_exchange_n(&queued[index], 0, __ATOMIC_SEQ_CST)) continue;
        buffer->index = index;
        buffer->bytesused = atoi(getenv("BYTES"));
        buffer->flags = frames % 3 == 0 || chosen != own ? V4L2_BUF_FLAG_ERROR : 0;
        buffer->timestamp = (struct timeval){frames / 5, frames % 5 * 200000};
        return 0;
    }
    return fail(EIO);
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (!is_device(file)) return syscall(SYS_ioctl, file, request, argument);

    struct v4l2_buffer *buffer = argument;
    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    __u32 own;
    memcpy(&own, getenv("FORMAT"), sizeof own);
    switch ((__u32)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities =
            V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        chosen = format->pixelformat == V4L2_PIX_FMT_YUYV ? V4L2_PIX_FMT_YUYV : own;
        *format = (struct v4l2_pix_format){64, 48, chosen, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 5};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_QBUF:
        queued[buffer->index] = 1;
        return 0;
    case VIDIOC_DQBUF:
        return next_frame(buffer, own);
    case VIDIOC_G_INPUT:
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    default:
        return fail(ENOTTY);
    }
}

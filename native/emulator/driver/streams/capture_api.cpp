// Just enough of stream capture to test that a program refuses a capturing stream. Graphs are not
// emulated, so work that is queued during a capture is reported.
#include "stream.h"

using namespace emulator;

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    if (stream == stream->context->nullStream)
      misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the NULL stream cannot be captured");
    if (stream->capturing) misuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    stream->capturing = true;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return api(__func__, [&] {
    StreamPtr stream = streamArgument(handle);
    if (!stream->capturing) misuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    stream->capturing = false;
    pointee(graph) = nullptr;
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return api(__func__, [&] {
    pointee(status) = streamArgument(handle)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                        : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

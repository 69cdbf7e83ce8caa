// The JNI twin of DowncallBenchmark's downcall.
#include <jni.h>
#include <stdlib.h>

JNIEXPORT jlong JNICALL Java_io_github_ulysses4j_jmh_cpu_DowncallBenchmark_labs(JNIEnv* env,
                                                                                jclass owner,
                                                                                jlong argument) {
  return labs(argument);
}

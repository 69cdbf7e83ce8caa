package io.github.ulysses4j.bindings.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;

/** Small kernels, as PTX text. */
final class TestKernels {
  static final String HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n";

  static final byte[] IMAGE =
      (HEADER
              + """
              // out[i] = in[i] + amount, for each thread i of the grid
              .visible .entry add(.param .u64 out, .param .u64 in, .param .u32 amount) {
                .reg .b32 %r<5>;
                .reg .b64 %rd<3>;
                mov.u32 %r0, %ctaid.x;
                mov.u32 %r1, %ntid.x;
                mov.u32 %r2, %tid.x;
                mad.lo.u32 %r0, %r0, %r1, %r2;
                mul.wide.u32 %rd0, %r0, 4;
                ld.param.u64 %rd1, [in];
                add.u64 %rd1, %rd1, %rd0;
                ld.param.u64 %rd2, [out];
                add.u64 %rd2, %rd2, %rd0;
                ld.param.u32 %r3, [amount];
                ld.global.u32 %r4, [%rd1];
                add.u32 %r4, %r4, %r3;
                st.global.u32 [%rd2], %r4;
                ret;
              }

              // Stores each argument, and the first and last word of the struct.
              .visible .entry echo(.param .u64 out, .param .u8 b, .param .u16 s, .param .f32 f,
                                   .param .align 4 .b8 struct[20], .param .f64 d, .param .u8 flag) {
                .reg .b32 %r;
                .reg .b64 %rd<2>;
                ld.param.u64 %rd0, [out];
                ld.param.u8 %r, [b];
                st.global.u32 [%rd0], %r;
                ld.param.u16 %r, [s];
                st.global.u32 [%rd0+4], %r;
                ld.param.b32 %r, [f];
                st.global.u32 [%rd0+8], %r;
                ld.param.u32 %r, [struct];
                st.global.u32 [%rd0+12], %r;
                ld.param.u32 %r, [struct+16];
                st.global.u32 [%rd0+16], %r;
                ld.param.u8 %r, [flag];
                st.global.u32 [%rd0+20], %r;
                ld.param.b64 %rd1, [d];
                st.global.u64 [%rd0+24], %rd1;
                ret;
              }

              .visible .entry idle() {
                ret;
              }
              """)
          .getBytes(UTF_8);

  private TestKernels() {}
}

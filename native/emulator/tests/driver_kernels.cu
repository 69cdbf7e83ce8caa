// The kernels that the driver stand-in's tests launch.

extern "C" __global__ void store(unsigned* to, unsigned value) { to[threadIdx.x] = value; }

extern "C" __global__ void increment(unsigned* to, const unsigned* from) {
  to[threadIdx.x] = from[threadIdx.x] + 1;
}

extern "C" __global__ void __launch_bounds__(64) bounded() {}

// Each thread writes to shared memory, `stride` words after the one before it.
extern "C" __global__ void strided(unsigned* to, unsigned stride) {
  __shared__ volatile unsigned words[1024];
  words[threadIdx.x * stride] = threadIdx.x;
  to[threadIdx.x] = words[threadIdx.x * stride];
}

// Each block takes a ticket, and appends it to the list whose length is words[1].
extern "C" __global__ void list_tickets(unsigned* words) {
  unsigned ticket = atomicAdd(words, 1);
  words[2 + words[1]++] = ticket;
}

__device__ unsigned next_ticket = 7;

extern "C" __global__ void take_ticket(unsigned* to) { *to = next_ticket++; }

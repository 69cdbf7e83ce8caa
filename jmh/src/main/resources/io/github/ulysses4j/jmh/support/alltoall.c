// The peer of MpiAllToAllRank.java, which describes the commands: the same traffic by MPI_Alltoall.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t word(int from, int to, long index) {
  return (int64_t)from << 52 | (int64_t)to << 40 | (index + 1);
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  long words = atol(argv[1]);
  int calls = atoi(argv[2]);
  size_t bytes = sizeof(int64_t) * words * size;
  int64_t* send = malloc(bytes);
  int64_t* receive = calloc(1, bytes);
  if (!send || !receive) MPI_Abort(MPI_COMM_WORLD, 1);
  for (long i = 0; i < words * size; ++i) send[i] = word(rank, i / words, i % words);

  for (;;) {
    int command = rank == 0 ? getchar() : 0;
    MPI_Bcast(&command, 1, MPI_INT, 0, MPI_COMM_WORLD);
    long wrong = 0;
    if (command == 'r') {
      for (int call = 0; call < calls; ++call) {
        MPI_Alltoall(send, words, MPI_INT64_T, receive, words, MPI_INT64_T, MPI_COMM_WORLD);
      }
    } else if (command == 'c') {
      for (long i = 0; i < words * size; ++i) {
        wrong += receive[i] != word(i / words, rank, i % words);
      }
      memset(receive, 0, bytes);
    } else {
      break;
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
      printf("wrong %ld\n", wrong);
      fflush(stdout);
    }
  }
  free(send);
  free(receive);
  return MPI_Finalize();
}

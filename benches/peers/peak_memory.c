/* peak_memory COMMAND...: runs it, then prints the most resident bytes of any one of its processes.
   A child's count starts from its parent's, so the parent must be as small as this. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2) return fputs("usage: peak_memory COMMAND...\n", stderr), 2;
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[1], argv + 1);
        return perror(argv[1]), 1;
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) return perror("peak_memory"), 1;
    printf("\n%ld\n", usage.ru_maxrss * 1024);
    return status != 0;
}

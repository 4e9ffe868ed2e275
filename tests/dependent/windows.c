/* Windows's loader as a mock, for a build of `loader.c` with `_WIN32`. It fails unless the search for OpenCL.dll
 * is kept to the program's folder and the system's, which leaves out the working directory. */
#include <stdint.h>
#include <string.h>

#define SAFE_FOLDERS 0x1000

intptr_t clFlush(intptr_t queue);

static intptr_t flush(intptr_t queue) { return queue + 1; }

void *LoadLibraryExA(const char *name, void *file, unsigned long flags) {
    return !strcmp(name, "OpenCL.dll") && !file && flags == SAFE_FOLDERS ? "library" : 0;
}

void *GetProcAddress(void *library, const char *name) { return library && !strcmp(name, "clFlush") ? flush : 0; }

int main(void) { return clFlush(41) != 42; }

/* A program in another language, which loads the library and ends with its work in flight. */
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : 0;
    if (!library) return 1;
    ((void (*)(void))dlsym(library, "start_work"))();
    return dlclose(library);
}

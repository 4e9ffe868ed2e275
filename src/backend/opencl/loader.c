/* Stands in for libOpenCL at link time, and finds the real one at run time.
 *
 * build.rs archives this under that library's name, and it then serves the whole program, so it forwards all
 * that the real one exports. The symbols are hidden, so that a shared library does not export them,
 * and two versions of this crate can coexist. `ocl` links the library unconditionally, which is why this exists. */

#define _GNU_SOURCE
#include <stdint.h>

#define PLATFORM_NOT_FOUND (-1001)

/* Every OpenCL argument and result is an integer or a pointer, and 64-bit calling conventions give
 * each a word. Their number must be exact: a function owns its arguments' places on the stack, so
 * one that declares too many reads and rewrites its caller's variables. */
typedef intptr_t word;
#define WORDS0(T)
#define WORDS1(T) T a1
#define WORDS2(T) WORDS1(T), T a2
#define WORDS3(T) WORDS2(T), T a3
#define WORDS4(T) WORDS3(T), T a4
#define WORDS5(T) WORDS4(T), T a5
#define WORDS6(T) WORDS5(T), T a6
#define WORDS7(T) WORDS6(T), T a7
#define WORDS8(T) WORDS7(T), T a8
#define WORDS9(T) WORDS8(T), T a9
#define WORDS10(T) WORDS9(T), T a10
#define WORDS11(T) WORDS10(T), T a11
#define WORDS12(T) WORDS11(T), T a12
#define WORDS13(T) WORDS12(T), T a13
#define WORDS14(T) WORDS13(T), T a14

typedef void (*function)(void);

#ifdef _WIN32
__declspec(dllimport) void *LoadLibraryExA(const char *, void *, unsigned long);
__declspec(dllimport) function GetProcAddress(void *, const char *);

/* The program's folder and the system's. The usual search also tries the working directory, where anyone
 * might have left a library of this name. */
#define LOAD_LIBRARY_SEARCH_DEFAULT_DIRS 0x1000

static function look_up(const char *name) {
    void *library = LoadLibraryExA("OpenCL.dll", 0, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return library ? GetProcAddress(library, name) : 0;
}

/* With Microsoft's linker, callers expect the pointer of an import library. */
#define DECLARE(name, n) word name(WORDS##n(word)); function __imp_##name = (function)name;
#define LOAD(place) (place)
#define STORE(place, value) ((place) = (value))
#else
#include <dlfcn.h>

static function look_up(const char *name) {
    /* A library that is loaded already comes first: debuggers such as Oclgrind preload theirs. */
    function found = (function)dlsym(RTLD_NEXT, name);
    void *library = found ? 0 : dlopen("libOpenCL.so.1", RTLD_NOW);
    return library ? (function)dlsym(library, name) : found;
}

#define DECLARE(name, n) __attribute__((visibility("hidden"))) word name(WORDS##n(word));
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#endif

#define FORWARD(name, n, if_missing)                                   \
    DECLARE(name, n)                                                   \
    word name(WORDS##n(word)) {                                        \
        static function volatile known;                                \
        function real = LOAD(known);                                   \
        if (!real) STORE(known, real = look_up(#name));                \
        if (real) return ((word (*)(WORDS##n(word)))real)(WORDS##n()); \
        if_missing;                                                    \
    }

/* Calls that take n arguments and return a status. */
#define STATUS(name, n) FORWARD(name, n, return PLATFORM_NOT_FOUND)
STATUS(clBuildProgram, 6) STATUS(clCompileProgram, 9) STATUS(clCreateKernelsInProgram, 4)
STATUS(clCreateSubDevices, 5) STATUS(clEnqueueAcquireEGLObjectsKHR, 6)
STATUS(clEnqueueAcquireGLObjects, 6) STATUS(clEnqueueBarrier, 1)
STATUS(clEnqueueBarrierWithWaitList, 4) STATUS(clEnqueueCopyBuffer, 9)
STATUS(clEnqueueCopyBufferRect, 13) STATUS(clEnqueueCopyBufferToImage, 9)
STATUS(clEnqueueCopyImage, 9) STATUS(clEnqueueCopyImageToBuffer, 9) STATUS(clEnqueueFillBuffer, 9)
STATUS(clEnqueueFillImage, 8) STATUS(clEnqueueMarker, 2) STATUS(clEnqueueMarkerWithWaitList, 4)
STATUS(clEnqueueMigrateMemObjects, 7) STATUS(clEnqueueNDRangeKernel, 9)
STATUS(clEnqueueNativeKernel, 10) STATUS(clEnqueueReadBuffer, 9) STATUS(clEnqueueReadBufferRect, 14)
STATUS(clEnqueueReadImage, 11) STATUS(clEnqueueReleaseEGLObjectsKHR, 6)
STATUS(clEnqueueReleaseGLObjects, 6) STATUS(clEnqueueSVMFree, 8) STATUS(clEnqueueSVMMap, 8)
STATUS(clEnqueueSVMMemFill, 8) STATUS(clEnqueueSVMMemcpy, 8) STATUS(clEnqueueSVMMigrateMem, 8)
STATUS(clEnqueueSVMUnmap, 5) STATUS(clEnqueueTask, 5) STATUS(clEnqueueUnmapMemObject, 6)
STATUS(clEnqueueWaitForEvents, 3) STATUS(clEnqueueWriteBuffer, 9)
STATUS(clEnqueueWriteBufferRect, 14) STATUS(clEnqueueWriteImage, 11) STATUS(clFinish, 1)
STATUS(clFlush, 1) STATUS(clGetCommandQueueInfo, 5) STATUS(clGetContextInfo, 5)
STATUS(clGetDeviceAndHostTimer, 3) STATUS(clGetDeviceIDs, 5) STATUS(clGetDeviceInfo, 5)
STATUS(clGetEventInfo, 5) STATUS(clGetEventProfilingInfo, 5) STATUS(clGetGLContextInfoKHR, 5)
STATUS(clGetGLObjectInfo, 3) STATUS(clGetGLTextureInfo, 5) STATUS(clGetHostTimer, 2)
STATUS(clGetImageInfo, 5) STATUS(clGetKernelArgInfo, 6) STATUS(clGetKernelInfo, 5)
STATUS(clGetKernelSubGroupInfo, 8) STATUS(clGetKernelWorkGroupInfo, 6) STATUS(clGetMemObjectInfo, 5)
STATUS(clGetPipeInfo, 5) STATUS(clGetPlatformIDs, 3) STATUS(clGetPlatformInfo, 5)
STATUS(clGetProgramBuildInfo, 6) STATUS(clGetProgramInfo, 5) STATUS(clGetSamplerInfo, 5)
STATUS(clGetSupportedImageFormats, 6) STATUS(clReleaseCommandQueue, 1) STATUS(clReleaseContext, 1)
STATUS(clReleaseDevice, 1) STATUS(clReleaseEvent, 1) STATUS(clReleaseKernel, 1)
STATUS(clReleaseMemObject, 1) STATUS(clReleaseProgram, 1) STATUS(clReleaseSampler, 1)
STATUS(clRetainCommandQueue, 1) STATUS(clRetainContext, 1) STATUS(clRetainDevice, 1)
STATUS(clRetainEvent, 1) STATUS(clRetainKernel, 1) STATUS(clRetainMemObject, 1)
STATUS(clRetainProgram, 1) STATUS(clRetainSampler, 1) STATUS(clSetCommandQueueProperty, 4)
STATUS(clSetContextDestructorCallback, 3) STATUS(clSetDefaultDeviceCommandQueue, 3)
STATUS(clSetEventCallback, 4) STATUS(clSetKernelArg, 4) STATUS(clSetKernelArgSVMPointer, 3)
STATUS(clSetKernelExecInfo, 4) STATUS(clSetMemObjectDestructorCallback, 3)
STATUS(clSetProgramReleaseCallback, 3) STATUS(clSetProgramSpecializationConstant, 4)
STATUS(clSetUserEventStatus, 2) STATUS(clUnloadCompiler, 0) STATUS(clUnloadPlatformCompiler, 1)
STATUS(clWaitForEvents, 2)
STATUS(clCreateSubDevicesEXT, 5) STATUS(clGetKernelSubGroupInfoKHR, 8) STATUS(clReleaseDeviceEXT, 1)
STATUS(clRetainDeviceEXT, 1)

/* Calls that return an object, and a status through their last argument. */
#define OBJECT(name, n) FORWARD(name, n, if (a##n) *(int32_t *)a##n = PLATFORM_NOT_FOUND; return 0)
OBJECT(clCloneKernel, 2) OBJECT(clCreateBuffer, 5) OBJECT(clCreateBufferWithProperties, 6)
OBJECT(clCreateCommandQueue, 4) OBJECT(clCreateCommandQueueWithProperties, 4)
OBJECT(clCreateContext, 6) OBJECT(clCreateContextFromType, 5)
OBJECT(clCreateEventFromEGLSyncKHR, 4) OBJECT(clCreateEventFromGLsyncKHR, 3)
OBJECT(clCreateFromEGLImageKHR, 6) OBJECT(clCreateFromGLBuffer, 4)
OBJECT(clCreateFromGLRenderbuffer, 4) OBJECT(clCreateFromGLTexture, 6)
OBJECT(clCreateFromGLTexture2D, 6) OBJECT(clCreateFromGLTexture3D, 6) OBJECT(clCreateImage, 6)
OBJECT(clCreateImage2D, 8) OBJECT(clCreateImage3D, 10) OBJECT(clCreateImageWithProperties, 7)
OBJECT(clCreateKernel, 3) OBJECT(clCreatePipe, 6) OBJECT(clCreateProgramWithBinary, 7)
OBJECT(clCreateProgramWithBuiltInKernels, 5) OBJECT(clCreateProgramWithIL, 4)
OBJECT(clCreateProgramWithSource, 5) OBJECT(clCreateSampler, 5)
OBJECT(clCreateSamplerWithProperties, 3) OBJECT(clCreateSubBuffer, 5) OBJECT(clCreateUserEvent, 2)
OBJECT(clEnqueueMapBuffer, 10) OBJECT(clEnqueueMapImage, 12) OBJECT(clLinkProgram, 9)

/* Calls that have no status. */
#define PLAIN(name, n) FORWARD(name, n, return 0)
PLAIN(clGetExtensionFunctionAddress, 1) PLAIN(clGetExtensionFunctionAddressForPlatform, 2)
PLAIN(clSVMAlloc, 4) PLAIN(clSVMFree, 2)

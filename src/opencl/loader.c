/* Stands in for libOpenCL at link time, and finds the real one at run time.
 *
 * build.rs archives this as libOpenCL.a, which then serves the whole program, so it forwards all
 * of OpenCL 3.0. The symbols are hidden, so that a shared library does not export them. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

#define PLATFORM_NOT_FOUND (-1001)

/* Every OpenCL argument and result is an integer or a pointer, and no call takes more than 14.
 * 64-bit calling conventions give each a word and let a callee ignore the rest, so one signature
 * serves them all. */
typedef intptr_t word;
#define WORDS(T) T a1, T a2, T a3, T a4, T a5, T a6, T a7, T a8, T a9, T a10, T a11, T a12, T a13, T a14
typedef word (*function)(WORDS(word));

static function find(const char *name, function *known) {
    function found = __atomic_load_n(known, __ATOMIC_ACQUIRE);
    if (found) return found;
    /* A library that is loaded already comes first: debuggers such as Oclgrind preload theirs. */
    found = (function)dlsym(RTLD_NEXT, name);
    if (!found) {
        void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
        if (library) found = (function)dlsym(library, name);
    }
    __atomic_store_n(known, found, __ATOMIC_RELEASE);
    return found;
}

#define FORWARD(name, if_missing)                                  \
    __attribute__((visibility("hidden"))) word name(WORDS(word)) { \
        static function known;                                     \
        function real = find(#name, &known);                       \
        if (real) return real(WORDS());                            \
        if_missing;                                                \
    }

/* Calls that return a status. */
#define STATUS(name) FORWARD(name, return PLATFORM_NOT_FOUND)
STATUS(clBuildProgram) STATUS(clCompileProgram) STATUS(clCreateKernelsInProgram)
STATUS(clCreateSubDevices) STATUS(clEnqueueAcquireEGLObjectsKHR)
STATUS(clEnqueueAcquireGLObjects) STATUS(clEnqueueBarrier) STATUS(clEnqueueBarrierWithWaitList)
STATUS(clEnqueueCopyBuffer) STATUS(clEnqueueCopyBufferRect) STATUS(clEnqueueCopyBufferToImage)
STATUS(clEnqueueCopyImage) STATUS(clEnqueueCopyImageToBuffer) STATUS(clEnqueueFillBuffer)
STATUS(clEnqueueFillImage) STATUS(clEnqueueMarker) STATUS(clEnqueueMarkerWithWaitList)
STATUS(clEnqueueMigrateMemObjects) STATUS(clEnqueueNDRangeKernel) STATUS(clEnqueueNativeKernel)
STATUS(clEnqueueReadBuffer) STATUS(clEnqueueReadBufferRect) STATUS(clEnqueueReadImage)
STATUS(clEnqueueReleaseEGLObjectsKHR) STATUS(clEnqueueReleaseGLObjects) STATUS(clEnqueueSVMFree)
STATUS(clEnqueueSVMMap) STATUS(clEnqueueSVMMemFill) STATUS(clEnqueueSVMMemcpy)
STATUS(clEnqueueSVMMigrateMem) STATUS(clEnqueueSVMUnmap) STATUS(clEnqueueTask)
STATUS(clEnqueueUnmapMemObject) STATUS(clEnqueueWaitForEvents) STATUS(clEnqueueWriteBuffer)
STATUS(clEnqueueWriteBufferRect) STATUS(clEnqueueWriteImage) STATUS(clFinish) STATUS(clFlush)
STATUS(clGetCommandQueueInfo) STATUS(clGetContextInfo) STATUS(clGetDeviceAndHostTimer)
STATUS(clGetDeviceIDs) STATUS(clGetDeviceInfo) STATUS(clGetEventInfo)
STATUS(clGetEventProfilingInfo) STATUS(clGetGLContextInfoKHR) STATUS(clGetGLObjectInfo)
STATUS(clGetGLTextureInfo) STATUS(clGetHostTimer) STATUS(clGetImageInfo)
STATUS(clGetKernelArgInfo) STATUS(clGetKernelInfo) STATUS(clGetKernelSubGroupInfo)
STATUS(clGetKernelWorkGroupInfo) STATUS(clGetMemObjectInfo) STATUS(clGetPipeInfo)
STATUS(clGetPlatformIDs) STATUS(clGetPlatformInfo) STATUS(clGetProgramBuildInfo)
STATUS(clGetProgramInfo) STATUS(clGetSamplerInfo) STATUS(clGetSupportedImageFormats)
STATUS(clReleaseCommandQueue) STATUS(clReleaseContext) STATUS(clReleaseDevice)
STATUS(clReleaseEvent) STATUS(clReleaseKernel) STATUS(clReleaseMemObject)
STATUS(clReleaseProgram) STATUS(clReleaseSampler) STATUS(clRetainCommandQueue)
STATUS(clRetainContext) STATUS(clRetainDevice) STATUS(clRetainEvent) STATUS(clRetainKernel)
STATUS(clRetainMemObject) STATUS(clRetainProgram) STATUS(clRetainSampler)
STATUS(clSetCommandQueueProperty) STATUS(clSetContextDestructorCallback)
STATUS(clSetDefaultDeviceCommandQueue) STATUS(clSetEventCallback) STATUS(clSetKernelArg)
STATUS(clSetKernelArgSVMPointer) STATUS(clSetKernelExecInfo)
STATUS(clSetMemObjectDestructorCallback) STATUS(clSetProgramReleaseCallback)
STATUS(clSetProgramSpecializationConstant) STATUS(clSetUserEventStatus) STATUS(clUnloadCompiler)
STATUS(clUnloadPlatformCompiler) STATUS(clWaitForEvents)

/* Calls that return an object, and a status through their last argument, number n. */
#define OBJECT(name, n) FORWARD(name, if (a##n) *(int32_t *)a##n = PLATFORM_NOT_FOUND; return 0)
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
#define PLAIN(name) FORWARD(name, return 0)
PLAIN(clGetExtensionFunctionAddress) PLAIN(clGetExtensionFunctionAddressForPlatform)
PLAIN(clSVMAlloc) PLAIN(clSVMFree)

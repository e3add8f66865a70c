// MIOpenGEMM's matrix product, over miopenExtGemm. It needs C++11, and any thread may call it.
#ifndef MIOPEN_GUARD_MIOPENGEMM_GEMM_HPP_
#define MIOPEN_GUARD_MIOPENGEMM_GEMM_HPP_

#include <miopen/miopen_ext.h>

#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <type_traits>

namespace MIOpenGEMM {

// After a failure ID is -1, and the cause has been logged.
class GemmStatus {
   public:
    bool success;
    int ID;
    GemmStatus(bool succeeded, int id) : success(succeeded), ID(id) {}
};

namespace detail {

// One handle for each queue. It retains its queue, so no other queue can come to have that address.
class Handles {
   public:
    struct Entry {
        std::shared_ptr<miopenHandle> handle;  // shared, so that it outlives a free during another thread's call
        int id;
    };

    // Never destroyed: by the time that static objects are, OpenCL may be gone.
    static Handles &all() {
        static Handles *const handles = new Handles;
        return *handles;
    }

    // Its handle is null if none can be made.
    Entry of(cl_command_queue queue) {
        const std::lock_guard<std::mutex> turn(mutex);
        const auto found = entries.find(queue);
        if (found != entries.end()) return found->second;
        miopenHandle_t handle;
        if (miopenCreateWithStream(&handle, queue) != miopenStatusSuccess) return Entry{nullptr, -1};
        return entries[queue] = Entry{std::shared_ptr<miopenHandle>(handle, miopenDestroy), next_id++};
    }

    void release(size_t id) {
        const std::lock_guard<std::mutex> turn(mutex);
        for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
            if (static_cast<size_t>(entry->second.id) != id) continue;
            entries.erase(entry);
            return;
        }
    }

   private:
    std::mutex mutex;
    std::map<cl_command_queue, Entry> entries;
    int next_id = 0;
};

inline bool enqueued(cl_int code, const char *argument) {
    if (code != CL_SUCCESS) std::fprintf(stderr, "MIOpenGEMM Error: %s: OpenCL gave error %d\n", argument, code);
    return code == CL_SUCCESS;
}

}  // namespace detail

// C = alpha * op(A) * op(B) + beta * C, where C is m by n. Offsets and leading dimensions count elements. T is float;
// double reports failure. The product starts after the events in the list. If ptr_event is not null, it receives a
// marker, which completes after the product and which the caller releases.
template <typename T>
GemmStatus gemm0(bool isColMajor, bool tA, bool tB, size_t m, size_t n, size_t k, T alpha, cl_mem a, size_t a_offset,
                 size_t lda, cl_mem b, size_t b_offset, size_t ldb, T beta, cl_mem c, size_t c_offset, size_t ldc,
                 cl_command_queue *ptr_queue, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                 cl_event *ptr_event) {
    static_assert(std::is_same<T, float>::value || std::is_same<T, double>::value, "T must be float or double");
    const GemmStatus failure(false, -1);
    const cl_command_queue queue = ptr_queue ? *ptr_queue : nullptr;
    const detail::Handles::Entry entry = detail::Handles::all().of(queue);
    if (!entry.handle) return failure;
    if (num_events_in_wait_list > 0) {
        const cl_int code = clEnqueueBarrierWithWaitList(queue, num_events_in_wait_list, event_wait_list, nullptr);
        if (!detail::enqueued(code, "event_wait_list")) return failure;
    }
    const miopenDataType_t type = std::is_same<T, float>::value ? miopenFloat : miopenDouble;
    if (miopenExtGemm(entry.handle.get(), type, isColMajor, tA, tB, m, n, k, static_cast<float>(alpha), a, a_offset,
                      lda, 0, b, b_offset, ldb, 0, static_cast<float>(beta), c, c_offset, ldc, 0,
                      1) != miopenStatusSuccess)
        return failure;
    if (ptr_event && !detail::enqueued(clEnqueueMarkerWithWaitList(queue, 0, nullptr, ptr_event), "ptr_event"))
        return failure;
    return GemmStatus(true, entry.id);
}

// The same. It needs no workspace, and it finds what it has kept by the queue, so any w and any ID will do.
template <typename T>
GemmStatus xgemm(bool isColMajor, bool tA, bool tB, size_t m, size_t n, size_t k, T alpha, cl_mem a, size_t a_offset,
                 size_t lda, cl_mem b, size_t b_offset, size_t ldb, T beta, cl_mem c, size_t c_offset, size_t ldc,
                 cl_mem /* w */, size_t /* w_offset */, size_t /* w_size */, cl_command_queue *ptr_queue,
                 cl_uint num_events_in_wait_list, const cl_event *event_wait_list, cl_event *ptr_event, int /* ID */) {
    return gemm0<T>(isColMajor, tA, tB, m, n, k, alpha, a, a_offset, lda, b, b_offset, ldb, beta, c, c_offset, ldc,
                    ptr_queue, num_events_in_wait_list, event_wait_list, ptr_event);
}

// Releases the kernels, the scratch memory and the queue that are kept for an ID, which all products on one queue
// share. Queued work still completes, and a later product makes them anew. An unknown ID is ignored.
inline void free(size_t ID) { detail::Handles::all().release(ID); }

}  // namespace MIOpenGEMM

#endif  // MIOPEN_GUARD_MIOPENGEMM_GEMM_HPP_

// A program written for MIOpenGEMM. It exits with 0 if every product, event and refusal is right.
#include <miopengemm/gemm.hpp>

#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::_Exit(1)))

using MIOpenGEMM::GemmStatus;

namespace {

cl_device_id device;
cl_context context;

cl_command_queue make_queue(cl_command_queue_properties properties = 0) {
    const cl_command_queue queue = clCreateCommandQueue(context, device, properties, nullptr);
    REQUIRE(queue);
    return queue;
}

// Small integers, so that every sum is exact.
struct Matrix {
    size_t offset, ld;
    std::vector<float> values;
    cl_mem mem;

    Matrix(size_t line, size_t lines, size_t gap) : offset(gap + 2), ld(line + gap), values(offset + ld * lines) {
        for (size_t i = 0; i < values.size(); i++) values[i] = static_cast<float>((i * i + gap) % 11) - 5;
        mem = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes(), values.data(), nullptr);
        REQUIRE(mem);
    }
    Matrix(const Matrix &) = delete;
    ~Matrix() { clReleaseMemObject(mem); }

    size_t bytes() const { return values.size() * sizeof(float); }
    float &at(size_t in_line, size_t line) { return values[offset + line * ld + in_line]; }

    bool is_on_device(cl_command_queue queue) const {
        std::vector<float> got(values.size());
        REQUIRE(clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, bytes(), got.data(), 0, nullptr, nullptr) == CL_SUCCESS);
        return got == values;
    }
};

// C = 2 * transposed(A) * B + 3 * C, in column-major storage.
struct Product {
    static const size_t M = 7, N = 5;
    size_t k;
    Matrix a, b, c;

    explicit Product(size_t depth = 9) : k(depth), a(k, M, 1), b(k, N, 3), c(M, N, 4) {}

    GemmStatus xgemm(cl_command_queue *queue, int id, cl_uint waits = 0, const cl_event *list = nullptr,
                     cl_event *event = nullptr) {
        return MIOpenGEMM::xgemm<float>(true, true, false, M, N, k, 2, a.mem, a.offset, a.ld, b.mem, b.offset, b.ld, 3,
                                        c.mem, c.offset, c.ld, nullptr, 0, 0, queue, waits, list, event, id);
    }

    // In row-major storage the same product has its operands exchanged.
    template <typename T>
    GemmStatus gemm0(cl_command_queue *queue) {
        return MIOpenGEMM::gemm0(false, false, true, N, M, k, T(2), b.mem, b.offset, b.ld, a.mem, a.offset, a.ld, T(3),
                                 c.mem, c.offset, c.ld, queue, 0, nullptr, nullptr);
    }

    bool has_run_once_more(cl_command_queue queue) {
        for (size_t row = 0; row < M; row++) {
            for (size_t column = 0; column < N; column++) {
                c.at(row, column) *= 3;
                for (size_t i = 0; i < k; i++) c.at(row, column) += 2 * a.at(i, row) * b.at(i, column);
            }
        }
        return c.is_on_device(queue);
    }
};

void ids_last_until_they_are_freed() {
    cl_command_queue queue = make_queue(), other = make_queue();
    Product product;
    const GemmStatus first = product.xgemm(&queue, -1);
    REQUIRE(first.success && first.ID >= 0 && product.has_run_once_more(queue));
    REQUIRE(product.xgemm(&queue, first.ID).ID == first.ID && product.has_run_once_more(queue));
    const GemmStatus elsewhere = product.xgemm(&other, first.ID);
    REQUIRE(elsewhere.success && product.has_run_once_more(other));
    MIOpenGEMM::free(elsewhere.ID);
    REQUIRE(product.gemm0<float>(&queue).ID == first.ID);
    MIOpenGEMM::free(first.ID);
    MIOpenGEMM::free(first.ID);
    REQUIRE(product.has_run_once_more(queue));
    const GemmStatus anew = product.xgemm(&queue, first.ID);
    REQUIRE(anew.success && anew.ID != first.ID && product.has_run_once_more(queue));
    MIOpenGEMM::free(anew.ID);
    clReleaseCommandQueue(queue);
    clReleaseCommandQueue(other);
}

// The depth is split, so the call takes scratch memory and several launches, and must still not wait.
void events_order_the_product(cl_command_queue_properties properties) {
    cl_command_queue queue = make_queue(properties), observer = make_queue();
    Product product(20011);
    cl_event gate = clCreateUserEvent(context, nullptr), done = nullptr;
    const GemmStatus status = product.xgemm(&queue, -1, 1, &gate, &done);
    REQUIRE(status.success && clFlush(queue) == CL_SUCCESS);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    cl_int state = CL_COMPLETE;
    clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    REQUIRE(state > CL_COMPLETE);
    clSetUserEventStatus(gate, CL_COMPLETE);
    REQUIRE(clWaitForEvents(1, &done) == CL_SUCCESS && product.has_run_once_more(observer));
    MIOpenGEMM::free(status.ID);
    for (cl_event event : {gate, done}) clReleaseEvent(event);
    for (cl_command_queue each : {queue, observer}) clReleaseCommandQueue(each);
}

void threads_may_free_what_others_use() {
    cl_command_queue queue = make_queue();
    const auto work = [&queue] {
        Product product;
        for (int round = 0; round < 4; round++) {
            const GemmStatus status = product.gemm0<float>(&queue);
            if (round % 2) MIOpenGEMM::free(status.ID);
            REQUIRE(status.success && product.has_run_once_more(queue));
        }
    };
    std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};
    for (std::thread &thread : threads) thread.join();
    clReleaseCommandQueue(queue);
}

void failures_change_nothing() {
    cl_command_queue queue = make_queue();
    Product product;
    cl_event event = nullptr;
    REQUIRE(!product.gemm0<double>(&queue).success);
    REQUIRE(!product.gemm0<float>(nullptr).success);
    REQUIRE(!product.xgemm(&queue, -1, 1, nullptr, &event).success);
    product.c.offset += 100;
    const GemmStatus status = product.xgemm(&queue, -1, 0, nullptr, &event);
    REQUIRE(!status.success && status.ID == -1 && !event && product.c.is_on_device(queue));
    clReleaseCommandQueue(queue);
}

}  // namespace

int main() {
    int index;
    miopenExtDeviceInfo_t info;
    REQUIRE(miopenExtChooseDevice(nullptr, &index) == miopenStatusSuccess);
    REQUIRE(miopenExtGetDeviceInfo(index, &info, sizeof info) == miopenStatusSuccess);
    device = info.device;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue_properties offered = 0;
    clGetDeviceInfo(device, CL_DEVICE_QUEUE_PROPERTIES, sizeof offered, &offered, nullptr);

    ids_last_until_they_are_freed();
    events_order_the_product(0);
    events_order_the_product(offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    threads_may_free_what_others_use();
    failures_change_nothing();
    clReleaseContext(context);
}

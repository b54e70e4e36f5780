// Kernels for nvcc to mangle, each with the name that kprof has to show for it.

// Spelled: plain_c
extern "C" __global__ void plain_c(float *)
{
}

// Spelled: overloaded(float*, unsigned long)
__global__ void overloaded(float *, unsigned long)
{
}

// Spelled: overloaded(double const*, float4)
__global__ void overloaded(const double *, float4)
{
}

// Spelled: void saxpy<float>(int, float, float const*, float*)
// Spelled: void saxpy<double>(int, double, double const*, double*)
template <typename T> __global__ void saxpy(int, T, const T *, T *)
{
}

namespace layers
{
template <int Rows, int Columns> struct Tile {
};

// Spelled: void layers::gemm<layers::Tile<128, 64>, true, -1>(layers::Tile<128, 64>)
template <typename Shape, bool Transposed, int Stages> __global__ void gemm(Shape)
{
}

// Spelled: void layers::gather<int, char, float*>(int, char, float*)
template <typename... Arguments> __global__ void gather(Arguments...)
{
}
} // namespace layers

void launch_all()
{
	saxpy<float><<<1, 1>>>(0, 0, nullptr, nullptr);
	saxpy<double><<<1, 1>>>(0, 0, nullptr, nullptr);
	layers::gemm<layers::Tile<128, 64>, true, -1><<<1, 1>>>({});
	layers::gather<int, char, float *><<<1, 1>>>(0, 0, nullptr);
}

// Included after a kernel's source, with KERNEL defined: the functions that Python calls in its library.

namespace emulator {

template <int... I> struct Indices {};
template <int N, int... I> struct IndicesBelow : IndicesBelow<N - 1, N - 1, I...> {};
template <int... I> struct IndicesBelow<0, I...> : Indices<I...> {};

template <typename... Parameters, int... I>
inline void call(void (*kernel)(Parameters...), void** arguments, Indices<I...>) {
  kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <typename... Parameters> inline void call(void (*kernel)(Parameters...), void** arguments) {
  call(kernel, arguments, IndicesBelow<sizeof...(Parameters)>());
}

template <typename... Parameters> inline int list_sizes(void (*)(Parameters...), int* sizes) {
  ((*sizes++ = sizeof(Parameters)), ...);
  return sizeof...(Parameters);
}

}  // namespace emulator

extern "C" {

// Set by the linker.
extern __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#pragma GCC visibility push(default)
void run_kernel(void** arguments) { emulator::call(&KERNEL, arguments); }
int parameter_sizes(int* sizes) { return emulator::list_sizes(&KERNEL, sizes); }
char* static_shared_start() { return __bss_start; }
char* static_shared_end() { return _end; }
#pragma GCC visibility pop
}

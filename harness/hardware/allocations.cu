// Allocates and frees as fast as it can. Prints the seconds that took, and the most KiB that it and its parent held.
// usage: allocations plain|pooled COUNT
#include <cuda_runtime.h>
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>
#include <unistd.h>

static long most_resident(int pid) {
    std::ifstream status("/proc/" + std::to_string(pid) + "/status");
    std::string word;
    while (status >> word && word != "VmHWM:" && word != "VmRSS:") {}
    return status >> word ? std::stol(word) : 0;
}

static bool once(bool pooled) {
    void *buffer;
    if (pooled) return !cudaMallocAsync(&buffer, 4 << 10, 0) && !cudaFreeAsync(buffer, 0);
    return !cudaMalloc(&buffer, 8 << 20) && !cudaFree(buffer);
}

int main(int, char **words) {
    bool pooled = std::string(words[1]) == "pooled";
    if (!once(pooled)) return 1;
    auto start = std::chrono::steady_clock::now();
    for (long left = std::stol(words[2]); left > 0; left--)
        if (!once(pooled)) return 1;
    if (cudaDeviceSynchronize()) return 1;
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << "figures " << time.count() << ' ' << most_resident(getpid()) << ' ' << most_resident(getppid()) << '\n';
}

// Has calls inlined several deep from several files, a function with a cold part, a local
// class and a function that the linker may discard.
#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

int unused(int n) { return std::printf("%d\n", n * n); }

static int checked(int n) {
	if (n > 1000) throw std::range_error("too large");
	return n * 7 % 13;
}

int main(int count, char **arguments) {
	struct Descending {
		__attribute__((noinline)) bool operator()(int a, int b) const { return std::max(a, 0) > b; }
	};
	std::map<std::string, int> seen;
	std::vector<int> numbers;
	for (int i = 0; i < count; i++) numbers.push_back(checked(++seen[arguments[i]]));
	std::sort(numbers.begin(), numbers.end(), Descending());
	return std::count_if(numbers.begin(), numbers.end(), [&](int n) { return n > count; });
}

// The workload of the stored recordings. It uses no library, so that they need no file but this program.
// With no argument it computes. The others are: family, map and dump.
#define KEEP __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))
typedef unsigned long word;
enum { Write = 1, Open = 2, Mmap = 9, Munmap = 11, Sleep = 35, Getpid = 39, Fork = 57, Exec = 59, Exit = 60,
	Wait = 61, Prctl = 157, Clock = 228 };

INLINE long call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0) {
	register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = 0;
	asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
	return number;
}

static volatile word sink;

INLINE void mix(word by) { sink = sink * by + 1; }
INLINE void stir(int n) {
	while (n--) mix(48271);
}

namespace shop {
template <class Item> struct Scale {
	KEEP static void weigh(int n) { stir(n * sizeof(Item)); }
};

KEEP void stock() {
	const long size = 24 << 12;
	char *pages = (char *)call(Mmap, 0, size, 3, 0x8022, -1);
	call(Munmap, (long)pages, size);
}

KEEP void descend(int depth) {
	if (depth) descend(depth - 1);
	else Scale<char>::weigh(2000000);
	sink++;
}

KEEP void serve() {
	Scale<int>::weigh(1000000);
	descend(2);
	for (int i = 0; i < 100; i++) stock();
	long pause[] = {0, 100000};
	call(Sleep, (long)pause);
}
}

static volatile int helped;
alignas(16) static char stack[1 << 14];

extern "C" KEEP void helper() {
	call(Prctl, 15, (long)"helper; \"one\"");
	shop::descend(1);
	helped = 1;
	call(Exit);
}

KEEP void family(char *self) {
	if (call(Fork) == 0) {
		shop::descend(0);
		char *arguments[] = {self, 0};
		call(Exec, (long)"/srv/shop/till", (long)arguments);
	}
	long clone = 56;
	asm volatile("syscall; test %%eax, %%eax; jnz 1f; xor %%ebp, %%ebp; call helper; 1:"
		: "+a"(clone) : "D"(0x10f00), "S"(stack + sizeof stack) : "rcx", "r11", "memory");
	shop::serve();
	call(Wait, -1);
	for (long pause[] = {0, 1000000}; !helped;) call(Sleep, (long)pause);
}

// A loop that counts its argument down, with a frame pointer.
static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xcf, 0x75, 0xfc, 0x5d, 0xc3};
static char *const code = (char *)0x10000000;

KEEP void generated() {
	call(Mmap, (long)code, 4096, 7, 0x32, -1);
	for (word i = 0; i < sizeof loop; i++) ((volatile char *)code)[i] = loop[i];
}

KEEP void run() {
	((void (*)(int))code)(15000000);
	sink++;
}

KEEP long create(const char *before, const char *after) {
	char path[64], *end = path;
	long pid = call(Getpid);
	while (*before) *end++ = *before++;
	for (long place = 1000000; place; place /= 10)
		if (pid >= place) *end++ = '0' + pid / place % 10;
	while ((*end++ = *after++)) {}
	return call(Open, (long)path, 01102, 0644);
}

KEEP void map() {
	static const char line[] = "10000000 a JS:*count shop.js:1\n";
	generated();
	call(Write, create("/tmp/perf-", ".map"), (long)line, sizeof line - 1);
	run();
}

KEEP word now() {
	word time[2];
	call(Clock, 1, (long)time);
	return time[0] * 1000000000 + time[1];
}

// Two functions take turns at one address, each with a line of source.
KEEP void dump() {
	long file = create("/tmp/jit-", ".dump");
	word pid = call(Getpid), address = (word)code;
	word header[] = {0x4a695444 | 1ul << 32, 40 | 62ul << 32, pid << 32, now(), 0};
	call(Write, file, (long)header, sizeof header);
	call(Mmap, 0, 4096, 5, 2, file);
	generated();
	for (word turn = 0; turn < 2; turn++) {
		word lines[] = {2 | 56ul << 32, now(), address, 1, address, 10 + turn};
		call(Write, file, (long)lines, sizeof lines);
		call(Write, file, (long)"shop.js", 8);
		word load[] = {(64 + sizeof loop) << 32, now(), pid | pid << 32, address, address, sizeof loop, turn};
		call(Write, file, (long)load, sizeof load);
		call(Write, file, (long)(turn ? "JS:late" : "JS:soon"), 8);
		call(Write, file, (long)loop, sizeof loop);
		run();
	}
}

extern "C" KEEP void begin(long *arguments) {
	char **argv = (char **)arguments + 1;
	switch (argv[1] ? argv[1][0] : 0) {
	case 'f': family(argv[0]); break;
	case 'm': map(); break;
	case 'd': dump(); break;
	default: shop::serve();
	}
	call(Exit);
}

asm(".text; .globl _start; .type _start, @function; _start: .cfi_startproc; .cfi_undefined rip;"
	"xor %ebp, %ebp; mov %rsp, %rdi; call begin; .cfi_endproc; .size _start, . - _start");

#include "textflag.h"

// func readCounter(index uint32) uint64
TEXT ·readCounter(SB), NOSPLIT, $0-16
	MOVL index+0(FP), CX
	LFENCE
	RDPMC
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ret+8(FP)
	RET

// func readClock() uint64
TEXT ·readClock(SB), NOSPLIT, $0-8
	RDTSC
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ret+0(FP)
	RET

// func Goroutine() uintptr
TEXT ·Goroutine(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET

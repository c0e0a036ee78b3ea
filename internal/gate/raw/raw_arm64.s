#include "go_asm.h"
#include "textflag.h"

// func Run(first *Call)
TEXT ·Run(SB), NOSPLIT|NOFRAME, $0-8
	MOVD first+0(FP), R9

call:
	MOVD Call_Number(R9), R8
	MOVD (Call_Args+0)(R9), R0
	MOVD (Call_Args+8)(R9), R1
	MOVD (Call_Args+16)(R9), R2
	MOVD (Call_Args+24)(R9), R3
	MOVD (Call_Args+32)(R9), R4
	SVC
	MOVD Call_IfZero(R9), R10
	CBNZ R0, store
	CBNZ R10, follow

store:
	MOVD R0, Call_Result(R9)
	MOVD Call_IfFailed(R9), R10
	TBZ  $63, R0, next
	CBNZ R10, follow

next:
	MOVD Call_Next(R9), R10

follow:
	MOVD R10, R9
	CBNZ R9, call
	RET

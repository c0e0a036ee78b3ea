#include "go_asm.h"
#include "textflag.h"

// func Run(first *Call)
TEXT ·Run(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ first+0(FP), BX

call:
	MOVQ    Call_Number(BX), AX
	MOVQ    (Call_Args+0)(BX), DI
	MOVQ    (Call_Args+8)(BX), SI
	MOVQ    (Call_Args+16)(BX), DX
	MOVQ    (Call_Args+24)(BX), R10
	MOVQ    (Call_Args+32)(BX), R8
	SYSCALL
	MOVQ    Call_IfZero(BX), CX
	TESTQ   AX, AX
	JNE     store
	TESTQ   CX, CX
	JNE     follow

store:
	MOVQ  AX, Call_Result(BX)
	MOVQ  Call_IfFailed(BX), CX
	TESTQ AX, AX
	JGE   next
	TESTQ CX, CX
	JNE   follow

next:
	MOVQ Call_Next(BX), CX

follow:
	MOVQ  CX, BX
	TESTQ BX, BX
	JNE   call
	RET

package unwind

import (
	"bytes"
	"strings"
)

// isFiberStart recognises the code to which the first function of a makecontext stack returns, in glibc on
// x86-64. No call precedes it, so nothing describes the byte before it.
func isFiberStart(code []byte) bool {
	const branchTarget = "\xf3\x0f\x1e\xfa"
	const nextContext = "\x48\x89\xdc\x48\x8b\x3c\x24" // mov %rbx, %rsp; mov (%rsp), %rdi
	return bytes.HasPrefix(bytes.TrimPrefix(code, []byte(branchTarget)), []byte(nextContext))
}

// justCloned recognises the system call of glibc's clone and clone3 on x86-64, and the test of its result.
// They are left undescribed, because two threads with different stacks run them.
func (t *Table) justCloned(addr uint64) bool {
	const (
		clone    = "\xb8\x38\x00\x00\x00" // mov $56, %eax
		clone3   = "\xb8\xb3\x01\x00\x00" // mov $435, %eax
		call     = "\x0f\x05\x48\x85\xc0" // syscall; test %rax, %rax
		furthest = 9                      // from the call to the return, past two short jumps
	)
	code := string(t.binary.Code(addr-furthest-uint64(len(clone)), furthest+uint64(len(clone+call))))
	return strings.Contains(code, clone+call) || strings.Contains(code, clone3+call)
}

// isNewThread reports whether a sample that has a rule for clone is of the child, which gets 0 and has no caller.
func (u *Unwinder) isNewThread(r *rule) bool {
	const rax = 0
	result, ok := u.frame.get(rax)
	return r.cloning && ok && result == 0
}

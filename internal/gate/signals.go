package gate

import (
	"syscall"
	"unsafe"
)

// Signals is the state of signals that a command is to start with. Bit 0 stands for signal 1.
type Signals struct{ Ignored, Blocked uint64 }

const (
	signalsVariable = "SIDEBAND_GATE_SIGNALS="
	setDigits       = 64
)

// Variable returns an entry for the end of a command's environment. The gate takes it out, and acts on it.
func (s Signals) Variable() string {
	text := []byte(signalsVariable)
	for _, set := range [...]uint64{s.Ignored, s.Blocked} {
		for bit := range setDigits {
			text = append(text, '0'+byte(set>>bit&1))
		}
	}
	return string(text)
}

// applySignals acts on the entry that Variable made, if there is one, and returns the rest of the environment.
func applySignals(env []string) []string {
	if len(env) == 0 {
		return env
	}
	entry := env[len(env)-1]
	if len(entry) != len(signalsVariable)+2*setDigits || entry[:len(signalsVariable)] != signalsVariable {
		return env
	}
	var sets [2]uint64
	for i, digit := range []byte(entry[len(signalsVariable):]) {
		sets[i/setDigits] |= uint64(digit&1) << (i % setDigits)
	}
	Signals{Ignored: sets[0], Blocked: sets[1]}.apply()
	return env[:len(env)-1]
}

// apply leaves the other signals alone: the exec resets those that have a handler.
// The calls fail only for SIGKILL and SIGSTOP, which nobody can ignore.
func (s Signals) apply() {
	const setMask, setSize = 2, 8
	ignore := [4]uintptr{1} // The handler, SIG_IGN, comes first in a struct sigaction.
	for bit := range uintptr(setDigits) {
		if s.Ignored>>bit&1 != 0 {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION,
				bit+1, uintptr(unsafe.Pointer(&ignore)), 0, setSize, 0, 0)
		}
	}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK,
		setMask, uintptr(unsafe.Pointer(&s.Blocked)), 0, setSize, 0, 0)
}

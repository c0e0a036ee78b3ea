package probe

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Older kernels take the opcode of a vector instruction for the ordinary instruction of that number.
const (
	// They skip these as jumps, or go on wrongly after them as after a call, a return or a popf.
	misrunOpcodes = "\x70\x71\x72\x73\x74\x75\x76\x77\x78\x79\x7a\x7b\x7c\x7d\x7e\x7f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb"
	// They take these for invalid or privileged, and leave the probe out without an error.
	skippedOpcodes = "\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x6c\x6d\x6e\x6f\x82\x9a\xcc\xcd\xce\xcf" +
		"\xd4\xd5\xd6\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef\xf1\xf4\xfa\xfb"
)

// kernelKnowsVectors reports whether the running kernel is one that is known to probe vector instructions rightly.
func kernelKnowsVectors() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)                                               // fails only for a bad pointer
	_, _ = fmt.Sscanf(string(name.Release[:]), "%d.%d", &major, &minor) // An odd one counts as old.
	return major > 7 || major == 7 && minor >= 3
}

// checkAMD64 returns why a uprobe must not go on the instruction that starts some code.
func checkAMD64(code []byte, knowsVectors bool) error {
	const harmlessPrefixes, refusedPrefixes, vzeroupper = "\x64\x65\x66\x67\xf2\xf3", "\x26\x2e\x36\x3e\xf0", "\xc5\xf8\x77"
	has := func(set string, b byte) bool { return strings.IndexByte(set, b) >= 0 }
	for len(code) > 0 && has(harmlessPrefixes, code[0]) {
		code = code[1:]
	}
	code = append(slices.Clip(code), make([]byte, 5)...)
	prefixLength := 2 + strings.IndexByte("\xc5\xc4\x62", code[0]) // of the two forms of VEX, and of EVEX
	switch opcode := code[prefixLength]; {
	case has(refusedPrefixes, code[0]):
		return errors.New("the kernel does not probe an instruction with a lock or segment prefix, so it would count 0")
	case prefixLength < 2, knowsVectors, bytes.HasPrefix(code, []byte(vzeroupper)): // Skipping that one changes no result.
	case has(misrunOpcodes, opcode):
		return errors.New("a kernel before 7.3 may run that vector instruction wrongly under a probe, and corrupt the program")
	case has(skippedOpcodes, opcode):
		return errors.New("a kernel before 7.3 may not probe that vector instruction, so it would count 0")
	}
	return nil
}

// checkInstruction refuses a site at which a uprobe would never fire, or would change what the program does.
func checkInstruction(binary *program, at site) error {
	const longest = 15
	code, err := binary.Instructions(at.addr, longest)
	if err != nil || binary.Machine != elf.EM_X86_64 {
		return err
	}
	if err := checkAMD64(code, kernelKnowsVectors()); err != nil {
		return fmt.Errorf("cannot probe %s: %w\nGive the +OFFSET of an instruction near it", at.name(), err)
	}
	return nil
}

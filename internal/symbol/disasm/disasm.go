// Package disasm turns amd64 and arm64 machine code into text in the style of GNU objdump.
//
// It builds on golang.org/x/arch, and corrects it by hand, because annotated code must be right and must
// need no objdump. Alone, x/arch lacks instructions that compilers emit today, such as arm64's atomics,
// takes some for others, and panics on a few. After one wrong length, all that follows is garbage.
// So here the length of an instruction comes from its encoding alone, and an instruction that has
// no name does not disturb the next. The tests compare the text with objdump's.
package disasm

import (
	"debug/elf"
	"errors"
	"fmt"
	"strings"
)

// The mnemonics of what cannot be named.
const (
	Unknown = "(unknown)" // encoded like an instruction, but not one that this package knows
	Bad     = "(bad)"     // no instruction is encoded so, or the code ends inside it
)

// Use says what an instruction does with its target.
type Use uint8

// The uses of a target. For Jump, Call and Address the operands end with it, in hexadecimal.
const (
	None     Use = iota
	Jump         // conditional or not
	Call         // direct
	Address      // computed or loaded from by an arm64 instruction
	Memory       // an amd64 operand relative to %rip
	Register     // an arm64 call through a register that the instructions just before it set
)

// Instruction is one decoded instruction.
type Instruction struct {
	Addr     uint64
	Bytes    []byte // a part of the code given to Decode
	Mnemonic string // with its prefixes
	Operands string
	Use      Use
	Target   uint64
}

// String returns the mnemonic and the operands.
func (in Instruction) String() string {
	const padding = "       " // to a column for the operands
	return strings.TrimRight(in.Mnemonic+padding[min(len(in.Mnemonic), len(padding)-1):]+in.Operands, " ")
}

// Decode returns instructions that cover all of code, which starts at addr.
func Decode(machine elf.Machine, code []byte, addr uint64) ([]Instruction, error) {
	return new(Decoder).Decode(machine, code, addr)
}

// Decoder remembers the text of the amd64 instructions that it has met, since spelling one is slow and most
// recur. The zero value is ready. It is not safe for concurrent use.
type Decoder struct {
	spellings map[string]spelling // by the bytes, less the distance of a branch
}

type spelling struct{ mnemonic, operands string }

// Decode is like the function of that name.
func (d *Decoder) Decode(machine elf.Machine, code []byte, addr uint64) ([]Instruction, error) {
	var next func(code []byte, addr uint64) Instruction
	switch machine {
	case elf.EM_X86_64:
		next = d.decodeAMD64
	case elf.EM_AARCH64:
		next = decodeARM64
	case elf.EM_NONE:
		return nil, errors.New("its architecture is not x86-64 or arm64")
	default:
		return nil, fmt.Errorf("its architecture, %s, is not x86-64 or arm64",
			strings.TrimPrefix(machine.String(), "EM_"))
	}
	instructions := make([]Instruction, 0, len(code)/4)
	for len(code) > 0 {
		in := next(code, addr)
		in.Addr = addr
		instructions = append(instructions, in)
		code = code[len(in.Bytes):]
		addr = addr + uint64(len(in.Bytes))
	}
	if machine == elf.EM_AARCH64 {
		followConstants(instructions)
	}
	return instructions, nil
}

// nth returns the word with index n, or "" for a word that is "-" or missing.
func nth(words string, n int) string {
	for word := range strings.FieldsSeq(words) {
		if n--; n < 0 {
			return strings.TrimPrefix(word, "-")
		}
	}
	return ""
}

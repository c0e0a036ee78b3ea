// Package bytecode reads the instructions of BPF programs, as the kernel gives them after verifying.
package bytecode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/cilium/ebpf/asm"
)

// slotSize is the size of an instruction. One that loads 64 bits takes two slots.
const slotSize = 8

const (
	opLoadWide = 0x18
	opCall     = 0x85
)

// Instruction is one instruction.
type Instruction struct {
	Index uint32 // of its first slot
	bytes []byte
}

// All yields the whole instructions of little-endian code.
func All(code []byte) iter.Seq[Instruction] {
	return func(yield func(Instruction) bool) {
		for at := 0; at < len(code); {
			size := slotSize
			if code[at] == opLoadWide {
				size *= 2
			}
			if at+size > len(code) || !yield(Instruction{uint32(at / slotSize), code[at : at+size]}) {
				return
			}
			at += size
		}
	}
}

// Destination returns the register that the instruction writes.
func (in Instruction) Destination() asm.Register { return asm.Register(in.bytes[1] & 0xf) }

func (in Instruction) source() asm.Register { return asm.Register(in.bytes[1] >> 4) }
func (in Instruction) word(slot int) uint32 {
	return binary.LittleEndian.Uint32(in.bytes[slot*slotSize+4:])
}

// Constant returns what a 64-bit load loads.
func (in Instruction) Constant() (uint64, bool) {
	if in.bytes[0] != opLoadWide {
		return 0, false
	}
	return uint64(in.word(1))<<32 | uint64(in.word(0)), true
}

// MapLoad is a load of the address of a map, or of a place in its value.
type MapLoad struct {
	ID      uint32
	InValue bool
	Offset  uint32
}

// Map returns the map that the instruction refers to.
func (in Instruction) Map() (MapLoad, bool) {
	if in.bytes[0] != opLoadWide || in.source() != asm.PseudoMapFD && in.source() != asm.PseudoMapValue {
		return MapLoad{}, false
	}
	return MapLoad{ID: in.word(0), InValue: in.source() == asm.PseudoMapValue, Offset: in.word(1)}, true
}

// KernelCall returns the distance from __bpf_call_base to the helper or kfunc that the instruction calls.
func (in Instruction) KernelCall() (int32, bool) {
	distance := int32(in.word(0))
	// A tail call is no call of a function, and keeps its helper's number.
	return distance, in.bytes[0] == opCall && in.source() != asm.PseudoCall && distance != int32(asm.FnTailCall)
}

// String returns the instruction in the notation of cilium/ebpf.
func (in Instruction) String() string {
	// The library expects a loader's operands, which the kernel has replaced in calls and map loads.
	if load, ok := in.Map(); ok && load.InValue {
		return fmt.Sprintf("LoadMapValue dst: %v id: %d off: %d", in.Destination(), load.ID, load.Offset)
	} else if ok {
		return fmt.Sprintf("LoadMapPtr dst: %v id: %d", in.Destination(), load.ID)
	}
	if distance, ok := in.KernelCall(); ok {
		return fmt.Sprintf("Call __bpf_call_base%+d", distance)
	}
	if in.bytes[0] == opCall && in.source() == asm.PseudoCall {
		return "Call subprogram"
	}
	decoded, err := asm.AppendInstructions(nil, bytes.NewReader(in.bytes), binary.LittleEndian, "linux")
	if err != nil || len(decoded) != 1 {
		return fmt.Sprintf("(unknown) % x", in.bytes)
	}
	return fmt.Sprint(decoded[0])
}

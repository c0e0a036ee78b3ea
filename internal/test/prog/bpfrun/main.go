//go:build linux

// Bpfrun runs a BPF program an exact number of times.
//
//	bpfrun [-name NAME] [-no-btf] [-pin PATH]
//
// loads a program and prints its id. For each line of standard input it runs the program
// that many times and prints "done". At the end of the input it removes the pin.
//
//	bpfrun -run N PATH|ID
//
// runs a program that is loaded already.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/rlimit"
)

func main() {
	name := flag.String("name", "bpfrun", "the program's name")
	noBTF := flag.Bool("no-btf", false, "load the program without BTF")
	pin := flag.String("pin", "", "where to pin the program")
	runs := flag.Int("run", -1, "run the program that the argument names so many times")
	flag.Parse()

	if *runs >= 0 {
		run(must(open(flag.Arg(0))), *runs)
		return
	}
	program := must(load(*name, !*noBTF))
	if *pin != "" {
		check(program.Pin(*pin))
	}
	id, _ := must(program.Info()).ID()
	fmt.Println(id)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		run(program, must(strconv.Atoi(lines.Text())))
		fmt.Println("done")
	}
	check(program.Unpin())
}

func open(reference string) (*ebpf.Program, error) {
	if id, err := strconv.ParseUint(reference, 10, 32); err == nil {
		return ebpf.NewProgramFromID(ebpf.ProgramID(id))
	}
	return ebpf.LoadPinnedProgram(reference, nil)
}

// load returns a program that executes about 200 instructions.
func load(name string, withBTF bool) (*ebpf.Program, error) {
	_ = rlimit.RemoveMemlock() // the load says so if it was needed
	first := asm.Mov.Imm(asm.R0, 0).WithSymbol(name)
	if withBTF {
		integer := &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
		first = btf.WithFuncMetadata(first, &btf.Func{Name: name, Linkage: btf.GlobalFunc, Type: &btf.FuncProto{
			Return: integer, Params: []btf.FuncParam{{Name: "context", Type: &btf.Pointer{Target: integer}}},
		}})
	}
	code := asm.Instructions{first}
	for range 200 {
		code = append(code, asm.Add.Imm(asm.R0, 3))
	}
	return ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.RawTracepoint, License: "Dual MIT/GPL", Instructions: append(code, asm.Return())})
}

// run makes one call a run: the kernel's own repetition starts again after a signal.
func run(program *ebpf.Program, times int) {
	for range times {
		must(program.Run(&ebpf.RunOptions{}))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal("bpfrun: ", err)
	}
}

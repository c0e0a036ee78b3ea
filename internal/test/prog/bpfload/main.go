//go:build linux

// Bpfload loads BPF programs and closes each at once.
//
//	bpfload -n 1000       loads brief_outer, which calls brief_inner, 1,000 times
//	bpfload -burn 300ms   loads burn_outer, which calls burn_inner, and spends that much CPU time in them, half in each
//
// Both have BTF with line information. The source is programs.c.
package main

//go:generate go tool bpf2go -target bpfel -tags linux -no-global-types programs programs.c

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

func main() {
	count := flag.Int("n", 1, "how many programs to load, one after another")
	burn := flag.Duration("burn", 0, "CPU time to spend in each")
	plain := flag.Bool("plain", false, "load a program named plain, of one function and without BTF")
	hold := flag.Bool("hold", false, "print each program's id, and keep it loaded until standard input ends")
	dump := flag.Bool("dump", false, "print what the kernel says of each program, as a line of JSON")
	flag.Parse()

	spec, err := choose(*plain, *burn > 0)
	check(err)
	_ = rlimit.RemoveMemlock() // a load says so if it was needed
	out := bufio.NewWriter(os.Stdout)
	for range *count {
		program, err := ebpf.NewProgram(spec)
		check(err)
		if *hold || *dump {
			info, err := describe(program)
			check(err)
			if *dump {
				check(json.NewEncoder(out).Encode(info))
			} else {
				fmt.Fprintln(out, info.ID)
			}
		}
		if *hold {
			check(out.Flush())
			_, err = io.Copy(io.Discard, os.Stdin)
			check(err)
		}
		if *burn > 0 {
			check(run(program, *burn))
		}
		check(program.Close())
	}
	check(out.Flush())
}

func choose(plain, burn bool) (*ebpf.ProgramSpec, error) {
	if plain {
		code := asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
		return &ebpf.ProgramSpec{Name: "plain", Type: ebpf.SocketFilter, Instructions: code, License: "Dual MIT/GPL"}, nil
	}
	collection, err := loadPrograms()
	if err != nil {
		return nil, err
	}
	if burn {
		return collection.Programs["burn_outer"], nil
	}
	return collection.Programs["brief_outer"], nil
}

func run(program *ebpf.Program, burn time.Duration) error {
	for end := cpuTime() + burn; cpuTime() < end; {
		if _, err := program.Run(&ebpf.RunOptions{Data: make([]byte, 64), Repeat: 2000}); err != nil {
			return err
		}
	}
	return nil
}

func cpuTime() time.Duration {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

func check(err error) {
	if err != nil {
		log.Fatal("bpfload: ", err)
	}
}

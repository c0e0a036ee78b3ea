//go:build linux

// Sharer runs a command under a shared counter of page faults, and prints the count.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

func main() {
	if err := count(exec.Command(os.Args[1], os.Args[2:]...)); err != nil {
		log.Fatal("sharer: ", err)
	}
}

func count(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	held, err := perf.Hold(cmd)
	if err != nil {
		return err
	}
	defer func() { _ = held.Abort() }()
	spec := record.Spec{Name: "page-faults", Attr: record.Attr{Type: record.PMUSoftware, Config: record.SoftwarePageFaults}}
	counter, err := bpf.OpenShared(perf.Target{Threads: perf.NewThreads(held.PID())}, spec, bpf.SharedOptions{OnExec: true})
	if err != nil {
		return err
	}
	defer counter.Close()
	if err := held.Release(); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return err
	}
	total, err := counter.Read()
	fmt.Println(total.Value)
	return err
}

//go:build linux

package bpf_test

import (
	"errors"
	"fmt"
	"log"
	"os/exec"
	"time"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
)

// Count a command through a shared counter, or else through a plain one.
func ExampleOpenShared() {
	specs, err := pmu.System().Parse("page-faults")
	if err != nil {
		log.Fatal(err)
	}
	cmd := exec.Command("sh", "-c", "exit")
	held, err := perf.Hold(cmd)
	if err != nil {
		log.Fatal(err)
	}
	target := perf.Target{Threads: perf.NewThreads(held.PID())}

	var counter perf.Counter
	counter, err = bpf.OpenShared(target, specs[0], bpf.SharedOptions{OnExec: true})
	if refusal := new(bpf.UnavailableError); errors.As(err, &refusal) {
		log.Print("using a plain counter: ", refusal.Reason)
		var list *perf.List
		if list, err = perf.Open(target, specs, perf.Options{OnExec: true}); err == nil {
			counter = list.Events()[0]
		}
	}
	if err != nil {
		log.Fatal(err, held.Abort())
	}
	defer counter.Close()

	if err := errors.Join(held.Release(), cmd.Wait()); err != nil {
		log.Fatal(err)
	}
	count, err := counter.Read()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("it made page faults:", count.Value > 0)
	// Output: it made page faults: true
}

func ExampleOpenSharedCgroups() {
	specs, err := pmu.System().Parse("cycles")
	if err != nil {
		log.Fatal(err)
	}
	counters, err := bpf.OpenSharedCgroups(perf.CPUs{}, []string{"system.slice", "user.slice"}, specs[0], bpf.SharedOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, counter := range counters {
		defer counter.Close()
		if err := counter.Enable(); err != nil {
			log.Fatal(err)
		}
	}
	time.Sleep(time.Second)
	for _, counter := range counters {
		count, err := counter.Read()
		fmt.Println(counter.Spec().Cgroup, count.Value, err)
	}
}

func ExampleOpenCost() {
	specs, err := pmu.System().Parse("instructions")
	if err != nil {
		log.Fatal(err)
	}
	id, err := bpf.FindProgram("xdp_filter")
	if err != nil {
		log.Fatal(err)
	}
	cost, err := bpf.OpenCost(id, specs)
	if err != nil {
		log.Fatal(err)
	}
	defer cost.Close()
	if err := cost.Enable(); err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Second)

	counters := []perf.Counter{cost.Runs(), cost.RunTime()}
	if instructions, err := cost.Event(0); err != nil {
		log.Print(err) // says why it is not counted
	} else {
		counters = append(counters, instructions)
	}
	for _, counter := range counters {
		count, err := counter.Read()
		fmt.Println(counter.Spec().Name, count.Value, err)
	}
}

// Count cgroups that come and go, on one shared counter.
func ExampleOpenRoster() {
	specs, err := pmu.System().Parse("cpu-clock")
	if err != nil {
		log.Fatal(err)
	}
	roster, err := bpf.OpenRoster(specs[0], 100, bpf.SharedOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer roster.Close()

	if err := errors.Join(roster.Add("system.slice"), roster.Add("user.slice")); err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Second)
	counts, err := roster.Read()
	if err != nil {
		log.Fatal(err)
	}
	for cgroup, count := range counts {
		fmt.Println(cgroup, time.Duration(count.Value))
	}
}

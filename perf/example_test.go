package perf_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

func parse(events string) []record.Spec {
	specs, err := pmu.System().Parse(events)
	check(err)
	return specs
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleMeasure() {
	counts, err := perf.Measure(parse("{page-faults,task-clock}"), func() {
		memory := make([]byte, 16<<20)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
	})
	check(err)
	nanoseconds, counted := counts[1].Scaled()
	fmt.Println("took time:", counted && nanoseconds > 0)
	// Output: took time: true
}

func ExampleStart() {
	cmd := exec.Command("true")
	list, err := perf.Start(cmd, parse("page-faults"), perf.Options{})
	check(err)
	defer list.Close()
	for _, fallback := range list.Fallbacks() {
		fmt.Fprintln(os.Stderr, fallback)
	}
	check(cmd.Wait())
	counts, err := list.Read()
	check(err)
	fmt.Println("faulted:", counts[0].Value > 0)
	// Output: faulted: true
}

func ExampleOpen() {
	threads, err := perf.ProcessThreads(os.Getpid())
	check(err)
	list, err := perf.Open(perf.Target{Threads: threads}, parse("task-clock"), perf.Options{})
	check(err)
	defer list.Close()
	check(list.Enable())
	readings, err := list.Events()[0].Readings()
	check(err)
	fmt.Println("a reading for each thread:", len(readings) == list.Target().Threads.Len())
	// Output: a reading for each thread: true
}

func ExampleOpenSelf() {
	list, err := perf.OpenSelf(parse("task-clock"), perf.Options{})
	check(err)
	defer list.Close()
	check(list.Enable())
	clock := list.Events()[0]
	before, err := clock.Read()
	check(err)
	fmt.Println("working")
	after, err := clock.Read()
	check(err)
	fmt.Println("took time:", after.Sub(before).Value > 0)
	// Output:
	// working
	// took time: true
}

func ExampleRing_Records() {
	specs := parse("page-faults/period=1/")
	specs[0].Attr.SampleType = record.SampleIP | record.SampleTID
	cmd := exec.Command("true")
	list, err := perf.Start(cmd, specs, perf.Options{RingPages: 8})
	check(err)
	defer list.Close()
	layout, err := list.Layout()
	check(err)

	var sample record.Sample
	faultsAt := map[uint64]int{}
	for state := (perf.PollResult{}); !state.HungUp; {
		state, err = list.Poll(-1)
		check(err)
		for _, ring := range list.Rings() {
			for raw, err := range ring.Records() {
				check(err)
				if raw.Type == record.TypeSample {
					check(layout.Sample(raw, &sample))
					faultsAt[sample.IP]++
				}
			}
		}
	}
	check(cmd.Wait())
	fmt.Println("several places faulted:", len(faultsAt) > 1)
	// Output: several places faulted: true
}

func ExampleOpenSideBand() {
	cmd := exec.Command("true")
	held, err := perf.Hold(cmd)
	check(err)
	target := perf.Target{Threads: perf.NewThreads(held.PID())}
	side, err := perf.OpenSideBand(target, perf.SideBandOptions{Records: perf.SideBandComm, OnExec: true}, func(r record.Record) error {
		if comm, ok := r.(*record.Comm); ok && comm.Exec {
			fmt.Println("became", comm.Name)
		}
		return nil
	})
	check(err)
	check(held.Release())
	check(cmd.Wait())
	check(side.Close())
	// Output: became true
}

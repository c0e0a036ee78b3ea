package pmu_test

import (
	"fmt"
	"log"

	"github.com/sideband-perf/sideband/pmu"
)

func ExampleCatalog_Parse() {
	specs, err := pmu.System().Parse("{task-clock,page-faults:u},cs/name=switches/")
	if err != nil {
		log.Fatal(err)
	}
	for _, spec := range specs {
		fmt.Println(spec.Name, spec.Attr.Config, spec.Member)
	}
	// Output:
	// task-clock 1 false
	// page-faults:u 2 true
	// switches 3 false
}

func ExampleError() {
	_, err := pmu.System().Parse("task-clock,page-fualts")
	fmt.Println(err)
	// Output:
	// unknown event "page-fualts"
	//     task-clock,page-fualts
	//                ^
	// Did you mean page-faults?
	// To see this machine's events: sideband list
}

func ExampleCatalog_Same() {
	catalog := pmu.System()
	specs, err := catalog.Parse("faults,page-faults,page-faults:u")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(catalog.Same(specs[0], specs[1]), catalog.Same(specs[0], specs[2]))
	// Output: true false
}

func ExampleCatalog_List() {
	entries, err := pmu.System().List(pmu.Tool)
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range entries {
		fmt.Println(entry.Name)
	}
	// Output:
	// duration_time
	// user_time
	// system_time
}

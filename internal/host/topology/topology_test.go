package topology

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestLocate(t *testing.T) {
	sysfs := fstest.MapFS{}
	for name, text := range map[string]string{
		"cpu0/topology/physical_package_id": "1\n", "cpu0/topology/die_id": "2\n", "cpu0/topology/core_id": "13\n", "cpu0/node10/cpulist": "0\n",
		"cpu1/topology/physical_package_id": "-1\n", "cpu1/topology/core_id": "1\n",
		"cpu2/topology/physical_package_id": "0\n", "cpu2/topology/core_id": "many\n",
	} {
		sysfs["devices/system/cpu/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	for cpu, want := range []Location{{Socket: 1, Die: 2, Core: 13, Node: 10}, {Core: 1}} {
		if got, err := Locate(sysfs, cpu); err != nil || got != want {
			t.Errorf("CPU %d: got %+v, %v; want %+v", cpu, got, err, want)
		}
	}
	for cpu, want := range map[int]string{2: "core_id", 3: "CPU 3"} {
		if _, err := Locate(sysfs, cpu); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("CPU %d: got %v, want an error that names %s", cpu, err, want)
		}
	}
}

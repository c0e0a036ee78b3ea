package pmu_test

import (
	"strings"
	"testing/fstest"

	"github.com/sideband-perf/sideband/pmu"
)

// files makes a file system from lines of "path contents".
func files(prefix, lines string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		if name, text, _ := strings.Cut(strings.TrimSpace(line), " "); name != "" {
			fsys[prefix+name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return fsys
}

func sysfs(lines string) fstest.MapFS { return files("bus/event_source/devices/", lines) }

func catalog(lines string) *pmu.Catalog { return pmu.New(sysfs(lines), files("events/", tracepoints)) }

const tracepoints = `
enable 0
ftrace/bprint/format name: bprint
ftrace/print/id 5
rbd/rbd_lock/id 900
sched/enable 0
sched/sched_switch/id 300
sched/sched_wakeup/id 301
sched/sched_wakeup_new/id 302
syscalls/sys_enter_read/id 700
`

const server = `
cpu/type 4
cpu/format/event config:0-7,32-35
cpu/format/umask config:8-15
cpu/format/inv config:23
cpu/format/ldlat config1:0-15
cpu/events/cpu-cycles event=0x3c
cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3
cpu/events/slots event=0x00,umask=0x4

power/type 11
power/cpumask 0,28
power/format/event config:0-7
power/events/energy-pkg event=0x02
power/events/energy-pkg.scale 2.3283064365386962890625e-10
power/events/energy-pkg.unit Joules

intel_cqm/type 12
intel_cqm/events/llc_occupancy config=1
intel_cqm/events/llc_occupancy.per-pkg 1
intel_cqm/events/llc_occupancy.snapshot 1

hv_24x7/type 13
hv_24x7/format/core config:16-31
hv_24x7/format/offset config:32-63
hv_24x7/events/ticks offset=0x20,core=?

uncore_imc_0/type 20
uncore_imc_0/cpumask 0
uncore_imc_0/format/event config:0-7
uncore_imc_0/events/cas_read event=3
uncore_imc_0/events/cas_write event=12
uncore_imc_10/type 22
uncore_imc_10/cpumask 0
uncore_imc_10/format/event config:0-7
uncore_imc_10/events/cas_read event=3
uncore_imc_10/events/cas_write event=12
uncore_imc_2/type 21
uncore_imc_2/cpumask 0
uncore_imc_2/format/event config:0-7
uncore_imc_2/events/cas_read event=3
uncore_imc_2/events/cas_write event=12
uncore_imc_free_running_0/type 23
uncore_imc_free_running_0/cpumask 0
uncore_imc_free_running_0/format/event config:0-7
uncore_imc_free_running_0/events/data_total event=0xff
`

const hybrid = `
cpu_atom/type 10
cpu_atom/cpus 2-3
cpu_atom/format/event config:0-7
cpu_atom/events/cpu-cycles event=0x3c
cpu_atom/events/mem-stores event=0xd0
cpu_core/type 4
cpu_core/cpus 0-1
cpu_core/format/event config:0-7
cpu_core/events/cpu-cycles event=0x3c
cpu_core/events/mem-stores event=0xcd
cpu_core/events/slots event=0x04
`

const arm = `
armv8_pmuv3_0/type 8
armv8_pmuv3_0/cpus 0-3
armv8_pmuv3_0/format/event config:0-15
armv8_pmuv3_0/format/long config1:0
armv8_pmuv3_0/events/cpu_cycles event=0x0011
armv8_pmuv3_0/events/l1d_cache event=0x0004
arm_spe_0/type 9
arm_spe_0/cpumask 0-3
arm_spe_0/format/inv_event_filter config3:0-63
smmuv3_pmcg_27b8a/type 14
smmuv3_pmcg_27b8a/cpumask 1
smmuv3_pmcg_27b8a/events/tlb_miss config=2
`

const damaged = `
typeless/type many
typeless/events/a config=1
bad/type 30
bad/format/wide config:0-64
bad/format/word config9:0
bad/format/event config:0-3
bad/events/big event=0x100
bad/events/garbled event==,/
bad/events/stranger umask=1
bad/events/scaled event=1
bad/events/scaled.scale NaN
`

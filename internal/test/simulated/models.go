package simulated

const x86Formats = `
format/umask config:8-15
format/edge config:18
format/inv config:23
format/cmask config:24-31
`

const intelFiles = x86Formats + `
format/event config:0-7
format/pc config:19
format/offcore_rsp config1:0-63
format/ldlat config1:0-15
format/frontend config1:0-23
events/cpu-cycles event=0x3c
events/instructions event=0xc0
`

const goldenCoveFiles = intelFiles + `
events/slots event=0x00,umask=0x4
events/topdown-retiring event=0x00,umask=0x80
events/topdown-bad-spec event=0x00,umask=0x81
events/topdown-fe-bound event=0x00,umask=0x82
events/topdown-be-bound event=0x00,umask=0x83
events/topdown-heavy-ops event=0x00,umask=0x84
events/topdown-br-mispredict event=0x00,umask=0x85
events/topdown-fetch-lat event=0x00,umask=0x86
events/topdown-mem-bound event=0x00,umask=0x87
`

const gracemontFiles = intelFiles + `
events/topdown-retiring event=0xc2
events/topdown-bad-spec event=0x73
events/topdown-fe-bound event=0x71
events/topdown-be-bound event=0x74
`

const memoryFiles = `
format/event config:0-7
format/umask config:8-15
events/cas_count_read event=0x05,umask=0xcf
events/cas_count_read.scale 6.103515625e-5
events/cas_count_read.unit MiB
`

// UncoreFiles describes an Intel unit with the wide masks of the caching agents.
const UncoreFiles = `
format/event config:0-7
format/umask config:8-15,32-63
format/thresh config:24-31
format/ch_mask config:36-47
format/fc_mask config:48-50
`

const powerFiles = `
format/event config:0-7
events/energy-pkg event=0x02
events/energy-pkg.scale 2.3283064365386962890625e-10
events/energy-pkg.unit Joules
`

const armFiles = `
format/event config:0-15
events/cpu_cycles event=0x0011
events/inst_retired event=0x0008
events/br_mis_pred event=0x0010
`

const neoverseFiles = armFiles + `
caps/slots 0x00000008
events/op_retired event=0x003a
events/op_spec event=0x003b
events/stall_slot_backend event=0x003d
events/stall_slot_frontend event=0x003e
events/stall_slot event=0x003f
`

// IntelServer returns a Sapphire Rapids with two sockets, top-down events, uncore units and Processor Trace.
func IntelServer(cpus int) *Machine {
	mask := []int{0, cpus / 2}
	return &Machine{CPUID: "GenuineIntel-6-8F-8", CPUs: cpus, Sockets: 2, Units: []Unit{
		{Name: "cpu", Type: 4, Driver: IntelCore, Counters: 8, Files: goldenCoveFiles},
		{Name: "intel_pt", Type: 8, Driver: Trace, Files: "format/tsc config:10"},
		{Name: "msr", Type: 9, Driver: FreeRunning, Files: "format/event config:0-63\nevents/tsc event=0x00"},
		{Name: "power", Type: 10, Driver: Uncore, CPUs: mask, Counters: 4, Files: powerFiles},
		{Name: "uncore_imc_0", Type: 11, Driver: Uncore, CPUs: mask, Counters: 4, Files: memoryFiles},
		{Name: "uncore_imc_1", Type: 12, Driver: Uncore, CPUs: mask, Counters: 4, Files: memoryFiles},
		{Name: "uncore_cha_0", Type: 13, Driver: Uncore, CPUs: mask, Counters: 4, Files: UncoreFiles},
		{Name: "uncore_cha_1", Type: 14, Driver: Uncore, CPUs: mask, Counters: 4, Files: UncoreFiles},
	}}
}

// IntelHybrid returns an Alder Lake.
func IntelHybrid() *Machine {
	return &Machine{CPUID: "GenuineIntel-6-97-2", CPUs: 4, Sockets: 1, Units: []Unit{
		{Name: "cpu_core", Type: 4, Driver: IntelCore, CPUs: []int{0, 1}, Counters: 8, Files: goldenCoveFiles},
		{Name: "cpu_atom", Type: 10, Driver: IntelCore, CPUs: []int{2, 3}, Counters: 6, Files: gracemontFiles},
	}}
}

// The CPUIDs of some of AMD's generations.
const (
	Zen3 = "AuthenticAMD-25-1-1"
	Zen4 = "AuthenticAMD-25-11-1"
	Zen5 = "AuthenticAMD-26-2-1"
)

// AMD returns an EPYC with IBS.
func AMD(cpuid string) *Machine {
	const files = x86Formats + "format/event config:0-7,32-35\nevents/cpu-cycles event=0x76"
	return &Machine{CPUID: cpuid, CPUs: 8, Sockets: 1, Units: []Unit{
		{Name: "cpu", Type: 4, Driver: AMDCore, Counters: 6, Files: files},
		{Name: "ibs_op", Type: 11, Driver: IBS, Files: "format/cnt_ctl config:19"},
		{Name: "amd_l3", Type: 12, Driver: Uncore, CPUs: []int{0, 4}, Counters: 6, Files: memoryFiles},
	}}
}

// ArmServer returns a Neoverse V1.
func ArmServer() *Machine {
	core := Unit{Name: "armv8_pmuv3_0", Type: 8, Driver: ArmCore, CPUs: []int{0, 1, 2, 3}, Counters: 6}
	core.Files = neoverseFiles
	core.MIDR = "0x00000000411fd401"
	return &Machine{CPUs: 4, Sockets: 1, Units: []Unit{core}}
}

// BigLittle returns Cortex-A55 and A76 cores under a kernel older than 6.6.
func BigLittle() *Machine {
	little := Unit{Name: "armv8_cortex_a55", Type: 8, Driver: ArmCore, CPUs: []int{0, 1}, Counters: 6, Files: armFiles}
	little.MIDR = "0x00000000412fd050"
	big := Unit{Name: "armv8_cortex_a76", Type: 9, Driver: ArmCore, CPUs: []int{2, 3}, Counters: 6, Files: armFiles}
	big.MIDR = "0x00000000414fd0b0"
	return &Machine{CPUs: 4, Sockets: 1, NoExtendedTypes: true, Units: []Unit{little, big}}
}

package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// PerfFlag is a flag of one of perf's commands. Either name may be empty.
type PerfFlag struct {
	Short, Long string
}

// PerfFlags returns the flags of perf's command of the same name, whether or not
// cmd has them. Those that it lacks are refused by name.
func PerfFlags(cmd *cobra.Command) []PerfFlag {
	var flags []PerfFlag
	for word := range strings.FieldsSeq(perfFlagNames(PerfName(cmd))) {
		if short, long, ok := strings.Cut(word, ":"); ok {
			flags = append(flags, PerfFlag{short, long})
		} else {
			flags = append(flags, PerfFlag{Long: word})
		}
	}
	return flags
}

// PerfName returns the words that name a command after the program's own, such as "sched latency".
func PerfName(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

// Group gives cmd its subcommands, and has it refuse by name those of perf's that it lacks.
func Group(cmd *cobra.Command, lacked string, commands ...*cobra.Command) {
	cmd.AddCommand(commands...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return cmd.Help()
		case slices.Contains(strings.Fields(lacked), args[0]):
			return Usagef("%s %s is a command of perf that sideband does not have", cmd.Name(), args[0])
		}
		return Usagef("unknown command %q", args[0])
	}
}

const perfCommands = `annotate archive bench buildid-cache buildid-list c2c check config daemon data diff evlist
	ftrace inject iostat kallsyms kmem kvm kwork list lock mem probe record report sched script stat test
	timechart top trace`

// perfFlagNames lists the flags of perf 6.1 and 6.12, as LONG or SHORT:LONG.
func perfFlagNames(command string) string {
	switch command {
	case "annotate":
		return `addr2line asm-raw C:cpu data-type demangle demangle-kernel M:disassembler-style d:dsos D:dump-raw-trace
			f:force P:full-paths group ignore-vmlinux i:input insn-stat itrace m:modules objdump percent-limit
			percent-type prefix prefix-strip l:print-line q:quiet n:show-nr-samples show-total-period skip-empty
			skip-missing source stdio stdio-color stdio2 s:symbol symfs tui type-stat v:verbose k:vmlinux`
	case "archive":
		return `all unpack`
	case "buildid-cache":
		return `a:add debuginfod f:force k:kcore l:list M:missing p:purge P:purge-all r:remove target-ns u:update v:verbose`
	case "inject":
		return `b:build-ids buildid-all f:force guest-data guestmount ignore-vmlinux i:input itrace j:jit kallsyms
			known-build-ids mmap2-buildid-all B:mmap2-buildids o:output s:sched-stat strip v:verbose
			vm-time-correlation k:vmlinux`
	case "buildid-list":
		return `f:force i:input k:kernel m:kernel-maps v:verbose H:with-hits`
	case "config":
		return `l:list system user`
	case "data convert":
		return `all f:force i:input to-ctf to-json tod v:verbose`
	case "daemon":
		return `base config x:field-separator v:verbose`
	case "daemon start":
		return `base config x:field-separator f:foreground v:verbose`
	case "daemon stop":
		return `base config x:field-separator v:verbose`
	case "daemon ping", "daemon signal":
		return `base config x:field-separator session v:verbose`
	case "diff":
		return `b:baseline-only C:comms c:compute cpu cycles-hist d:dsos D:dump-raw-trace t:field-separator f:force
			F:formula kallsyms m:modules o:order percentage p:period pid q:quiet s:sort stream S:symbols symfs tid
			time v:verbose`
	case "evlist":
		return `f:force F:freq g:group i:input trace-fields v:verbose`
	case "list":
		return `cputype debug deprecated d:desc details j:json v:long-desc o:output unit`
	case "lock contention":
		return `a:all-cpus G:cgroup-filter S:callstack-filter C:cpu D:dump-raw-trace E:entries F:field x:field-separator
			f:force i:input kallsyms k:key l:lock-addr lock-cgroup L:lock-filter o:lock-owner M:map-nr-entries
			max-stack output p:pid q:quiet stack-skip t:threads tid Y:type-filter b:use-bpf v:verbose vmlinux`
	case "sched latency":
		return `C:CPU D:dump-raw-trace f:force i:input p:pids s:sort v:verbose`
	case "sched timehist":
		return `g:call-graph C:cpu V:cpu-visual D:dump-raw-trace f:force I:idle-hist i:input kallsyms max-stack
			M:migrations n:next p:pid prio show-prio state s:summary symfs t:tid time v:verbose k:vmlinux w:wakeups
			S:with-summary`
	case "probe":
		return `a:add bootconfig cache D:definition d:del demangle demangle-kernel n:dry-run x:exec externs filter f:force
			F:funcs inlines L:line l:list max-probes m:module q:quiet range s:source symfs target-ns V:vars v:verbose
			k:vmlinux`
	case "record", "lock record", "mem record", "sched record":
		return `g: affinity aio all-cgroups a:all-cpus all-kernel all-user aux-sample b:branch-any j:branch-filter
			buildid-all buildid-mmap call-graph G:cgroup clang-opt clang-path k:clockid code-page-size
			z:compression-level control c:count C:cpu d:data data-page-size debuginfod D:delay dry-run e:event
			exclude-perf filter F:freq group I:intr-regs kcore kernel-callchains max-size mmap-flush m:mmap-pages
			namespaces no-bpf-event no-buffering B:no-buildid N:no-buildid-cache i:no-inherit n:no-samples
			num-thread-synthesize off-cpu o:output overwrite per-thread P:period phys-data p:pid proc-map-timeout
			q:quiet R:raw-samples r:realtime running-time sample-cpu sample-identifier setup-filter S:snapshot s:stat
			strict-freq switch-events switch-max-files switch-output switch-output-event synth tail-synthesize
			threads t:tid T:timestamp timestamp-boundary timestamp-filename transaction u:uid user-callchains
			user-regs v:verbose vmlinux W:weight`
	case "report", "mem report":
		return `addr2line asm-raw branch-history b:branch-stack g:call-graph children w:column-widths c:comms C:cpu
			demangle demangle-kernel disable-order M:disassembler-style d:dsos D:dump-raw-trace x:exclude-other
			t:field-separator F:fields f:force full-source-path group group-sort-idx header header-only
			U:hide-unresolved H:hierarchy ignore-callees ignore-vmlinux inline i:input G:inverted itrace kallsyms
			max-stack mem-mode mmaps m:modules ns objdump p:parent percent-limit percent-type percentage pid prefix
			prefix-strip pretty q:quiet raw-trace samples show-cpu-utilization I:show-info n:show-nr-samples
			show-on-off-events show-ref-call-graph show-total-period skip-empty socket-filter s:sort source stats
			stdio stdio-color stitch-lbr switch-off switch-on symbol-filter S:symbols symfs tasks T:threads tid time
			time-quantum total-cycles tui v:verbose k:vmlinux`
	case "script":
		return `L:Latency addr-range addr2line a:all-cpus call-ret-trace call-trace c:comms C:cpu d:debug-mode deltatime
			demangle demangle-kernel dlarg dlfilter dsos D:dump-raw-trace dump-unsorted-raw-trace F:fields f:force
			full-source-path g:gen-script graph-function guest-code guestkallsyms guestmodules guestmount
			guestvmlinux header header-only G:hide-call-graph inline i:input insn-trace itrace kallsyms l:list
			list-dlfilters max-blocks max-stack ns per-event-dump pid reltime s:script show-bpf-events
			show-cgroup-events I:show-info show-kernel-path show-lost-events show-mmap-events show-namespace-events
			show-on-off-events show-round-events show-switch-events show-task-events show-text-poke-events stitch-lbr
			stop-bt switch-off switch-on S:symbols symfs tid time v:verbose k:vmlinux xed`
	case "stat report":
		return `i:input A:no-aggr per-core per-die per-node per-socket`
	case "stat", "stat record":
		return `a:all-cpus all-kernel all-user append B:big-num bpf-attr-map bpf-counters b:bpf-prog G:cgroup control
			C:cpu cputype D:delay d:detailed e:event x:field-separator filter for-each-cgroup g:group hybrid-merge
			interval-clear interval-count I:interval-print iostat j:json-output log-fd metric-no-group
			metric-no-merge metric-no-threshold metric-only M:metrics A:no-aggr no-csv-summary i:no-inherit no-merge
			n:null o:output per-cache per-cluster per-core per-die per-node per-socket per-thread percore-show-thread
			p:pid post pre quiet record-tpebs r:repeat scale smi-cost summary S:sync table td-level t:tid timeout
			topdown T:transaction v:verbose`
	case "top":
		return `g: addr2line all-cgroups a:all-cpus asm-raw b:branch-any j:branch-filter branch-history call-graph
			G:cgroup children w:column-widths comms c:count f:count-filter C:cpu d:delay demangle-kernel
			M:disassembler-style dsos D:dump-symtab E:entries e:event fields filter force F:freq group group-sort-idx
			K:hide_kernel_symbols U:hide_user_symbols H:hierarchy ignore-callees ignore-vmlinux kallsyms max-stack
			m:mmap-pages namespaces no-bpf-event i:no-inherit num-thread-synthesize objdump overwrite percent-limit
			percentage p:pid prefix prefix-strip proc-map-timeout raw-trace r:realtime n:show-nr-samples
			show-on-off-events show-total-period s:sort source stdio stitch-lbr switch-off switch-on sym-annotate
			symbols t:tid tui u:uid v:verbose k:vmlinux z:zero`
	case "trace":
		return `a:all-cpus call-graph G:cgroup comm C:cpu D:delay duration errno-summary e:event expr failure filter
			filter-pids f:force force-btf i:input kernel-syscall-graph libtraceevent_print map-dump max-events
			max-stack min-stack m:mmap-pages no-inherit o:output F:pf p:pid print-sample proc-map-timeout sched
			show-on-off-events sort-events s:summary switch-off switch-on syscalls t:tid T:time tool_stats u:uid
			v:verbose S:with-summary`
	case "version":
		return `build-options`
	}
	return ""
}

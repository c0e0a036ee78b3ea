package synth

import (
	"strconv"
	"strings"
)

// Family returns, once each, the threads of some processes and of all their descendants. Any thread
// stands for its process. One whose parent has exited is no longer known to be a descendant.
func (s *System) Family(pids []int) (tids []int) {
	listed := map[int]bool{}
	for _, pid := range s.Descendants(pids, 0) {
		if listed[pid] {
			continue
		}
		for _, tid := range numbered(s.procPath(pid, "task"), "") {
			if !listed[tid] {
				listed[tid] = true
				tids = append(tids, tid)
			}
		}
	}
	return tids
}

// Descendants returns some processes and all that descend from them. It does not descend to skip.
func (s *System) Descendants(pids []int, skip int) (family []int) {
	children := map[int][]int{}
	for _, pid := range numbered(s.path("proc"), "") {
		// The name, in parentheses, may hold anything; the state and the parent follow it.
		stat := text(s.procPath(pid, "stat"))
		if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && pid != skip {
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], pid)
		}
	}
	seen := map[int]bool{}
	for queue := pids[:len(pids):len(pids)]; len(queue) > 0; queue = queue[1:] {
		if pid := queue[0]; !seen[pid] {
			seen[pid] = true
			queue = append(queue, children[pid]...)
			family = append(family, pid)
		}
	}
	return family
}

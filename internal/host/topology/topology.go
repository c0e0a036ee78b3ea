// Package topology says where each CPU lies: in which core, die, socket and NUMA node.
package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// Location places a CPU. A die is numbered within its socket, and a core within its die.
type Location struct {
	Socket, Die, Core, Node int
}

// Locate reads a CPU's location from sysfs, which is given from its root. A machine
// without dies or NUMA has one of each, numbered 0.
func Locate(sysfs fs.FS, cpu int) (Location, error) {
	dir := "devices/system/cpu/cpu" + strconv.Itoa(cpu)
	socket, socketErr := readID(sysfs, dir+"/topology/physical_package_id")
	core, coreErr := readID(sysfs, dir+"/topology/core_id")
	die, dieErr := readID(sysfs, dir+"/topology/die_id")
	if errors.Is(dieErr, fs.ErrNotExist) {
		dieErr = nil
	}
	node, nodeErr := readNode(sysfs, dir)
	for _, err := range []error{socketErr, coreErr, dieErr, nodeErr} {
		if err != nil {
			return Location{}, fmt.Errorf("cannot read the topology of CPU %d from sysfs: %w", cpu, err)
		}
	}
	return Location{Socket: socket, Die: die, Core: core, Node: node}, nil
}

func readID(sysfs fs.FS, name string) (int, error) {
	text, err := fs.ReadFile(sysfs, name)
	if err != nil {
		return 0, err
	}
	id, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return max(id, 0), nil // -1 is the kernel's word for a level that the machine lacks
}

func readNode(sysfs fs.FS, dir string) (int, error) {
	links, err := fs.Glob(sysfs, dir+"/node[0-9]*")
	if err != nil || len(links) == 0 {
		return 0, err
	}
	return strconv.Atoi(strings.TrimPrefix(path.Base(links[0]), "node"))
}

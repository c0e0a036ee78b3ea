// Package tasks is the sink that lists a recording's threads, who started them, and what they had mapped.
package tasks

import (
	"iter"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Task is one life of a thread.
type Task struct {
	*machine.Thread
	parent   *Task
	children []*Task
}

// ParentTID returns the thread that started the task, or -1 if that is unknown.
func (t *Task) ParentTID() int32 {
	if t.parent == nil {
		return -1
	}
	return t.parent.TID
}

// Tree is the threads of a recording.
type Tree struct {
	tasks    []*Task
	byThread map[*machine.Thread]*Task
	latest   map[int32]*Task // by thread id
	unseen   map[int32]*Task // parents that no record has been about so far
	mapped   map[edge]*record.Mmap
}

// An edge is where a mapping starts or ends. One of the two is left when a later mapping covers a part.
type edge struct {
	object *machine.Object
	addr   uint64
	end    bool
}

// Read reads a recording to its end. After an error the tree has what came before it.
func Read(source replay.Source) (*Tree, error) {
	tree := &Tree{byThread: map[*machine.Thread]*Task{}, latest: map[int32]*Task{}, mapped: map[edge]*record.Mmap{}}
	tree.unseen = map[int32]*Task{}
	engine := replay.New(source, replay.Options{NoStacks: true, OneCore: true, Records: func(t record.Type) bool {
		return t == record.TypeFork || t == record.TypeComm || t == record.TypeMmap || t == record.TypeMmap2
	}})
	tree.task(engine.Machine.Thread(0, 0))
	for b, err := range engine.Batches() {
		if err != nil {
			return tree, err
		}
		for i := range b.Events {
			tree.add(&b.Events[i])
		}
	}
	return tree, nil
}

func (t *Tree) add(e *replay.Event) {
	if e.Task == nil || e.Task.Thread == nil {
		return
	}
	if e.Other == nil {
		t.task(e.Task.Thread)
		return
	}
	switch r := e.Other.Record.(type) {
	case *record.Fork:
		t.fork(r, e.Task.Thread)
	case *record.Mmap:
		t.task(e.Task.Thread)
		if m := e.Task.User.Mapping(r.Addr); m != nil {
			t.mapped[edge{m.Object, m.Start, false}] = r
			t.mapped[edge{m.Object, m.End, true}] = r
		}
	default:
		t.task(e.Task.Thread)
	}
}

func (t *Tree) task(thread *machine.Thread) *Task {
	task := t.byThread[thread]
	if task == nil && t.unseen[thread.TID] != nil {
		task = t.unseen[thread.TID]
		task.Thread, t.byThread[thread] = thread, task
		delete(t.unseen, thread.TID)
	} else if task == nil {
		task = &Task{Thread: thread}
		t.tasks = append(t.tasks, task)
		t.byThread[thread], t.latest[thread.TID] = task, task
	}
	return task
}

func (t *Tree) fork(r *record.Fork, thread *machine.Thread) {
	parent := t.latest[r.ParentTID]
	if parent == nil {
		parent = t.task(machine.New().Thread(r.ParentPID, r.ParentTID))
		t.unseen[r.ParentTID] = parent
	}
	child := t.task(thread)
	if child.parent == nil && !parent.descendsFrom(child) {
		child.parent = parent
		parent.children = append(parent.children, child)
	}
}

// descendsFrom keeps the records of a damaged recording from making a cycle.
func (t *Task) descendsFrom(other *Task) bool {
	for t != other && t != nil && other.children != nil {
		t = t.parent
	}
	return t == other
}

// All yields each task with its depth, after the one that started it.
func (t *Tree) All() iter.Seq2[int, *Task] {
	return func(yield func(int, *Task) bool) {
		for _, task := range t.tasks {
			if task.parent == nil && !task.walk(0, yield) {
				return
			}
		}
	}
}

func (t *Task) walk(depth int, yield func(int, *Task) bool) bool {
	if !yield(depth, t) {
		return false
	}
	for _, child := range t.children {
		if !child.walk(depth+1, yield) {
			return false
		}
	}
	return true
}

// Mapping is a line of /proc/PID/maps.
type Mapping struct {
	Start, End, Offset, Inode uint64
	Protection, Path          string
}

// Mappings returns what a task had mapped when the recording ended.
func (t *Tree) Mappings(task *Task) (all []Mapping) {
	for m := range task.Space.All() {
		line := Mapping{m.Start, m.End, m.Position, m.Object.Inode.Number, "????", m.Object.Path}
		r := t.mapped[edge{m.Object, m.Start, false}]
		if r == nil {
			r = t.mapped[edge{m.Object, m.End, true}]
		}
		if r != nil {
			line.Protection, line.Path = Protection(r), r.Path
			line.Offset = r.FileOffset + m.Start - r.Addr
		}
		all = append(all, line)
	}
	return all
}

// Protection returns a mapping's rights, such as r-xp. A short record tells only code from data.
func Protection(r *record.Mmap) string {
	if r.Short && r.Data {
		return "r???"
	} else if r.Short {
		return "??x?"
	}
	const shared = 1
	text := []byte("---p")
	for bit, letter := range []byte("rwx") {
		if r.Prot>>bit&1 != 0 {
			text[bit] = letter
		}
	}
	if r.Flags&shared != 0 {
		text[3] = 's'
	}
	return string(text)
}

package command

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A task is a heading of --help, and the commands that stand under it.
type task struct {
	id, title string
	commands  string
}

func tasks() []task {
	return []task{
		{"profile", "Find where the time goes:", "flame record report top annotate script daemon"},
		{"count", "Count events:", "stat bpf serve"},
		{"wait", "See what a program waits for:", "trace sched lock mem"},
		{"compare", "Tell what a change did:", "compare diff"},
		{"files", "Work on recordings:", "convert data inject archive repair evlist buildid-list buildid-cache"},
		{setUp, "Set up:", "doctor list probe config version"},
	}
}

// setUp is the task of cobra's own commands, help and completion.
const setUp = "set-up"

// groupByTask makes --help list root's commands under their tasks.
func groupByTask(root *cobra.Command) {
	for _, task := range tasks() {
		root.AddGroup(&cobra.Group{ID: task.id, Title: task.title})
		names := strings.Fields(task.commands)
		for _, cmd := range root.Commands() {
			if slices.Contains(names, cmd.Name()) {
				cmd.GroupID = task.id
			}
		}
	}
	root.SetHelpCommandGroupID(setUp)
	root.SetCompletionCommandGroupID(setUp)
}

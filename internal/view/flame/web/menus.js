// The menus that choose among processes and their threads.

class Menus {
  constructor(profile, go) {
    this.profile = profile;
    byId('process').addEventListener('change', ({target}) => {
      const {command = '', process = ''} = target.selectedOptions[0].dataset;
      go({command, process, thread: ''});
    });
    byId('thread').addEventListener('change', ({target}) => go({thread: target.value}));
  }

  inProcess({command, process}, thread) {
    const {processOf, processes, commands} = this.profile, index = processOf[thread];
    return (!command || commands[index] === command) && (!process || processes[index] === process);
  }

  // Says of each thread whether a view has it, or returns null if it has all.
  threads(view) {
    if (!view.command && !view.process && !view.thread) return null;
    return this.profile.threads.map((name, thread) => this.inProcess(view, thread) && (!view.thread || name === view.thread));
  }

  // The busiest come first. Those without samples of the event are listed only while they are chosen.
  show(view) {
    const {profile} = this, periods = profile.threads.map(() => 0);
    profile.visit({event: view.event, from: 0, to: profile.slices}, (_, samples, period, slice, thread) => {
      periods[thread] += period;
    });
    const sum = threads => threads.reduce((sum, thread) => sum + periods[thread], 0), whole = sum([...periods.keys()]);
    const chosen = thread => profile.threads[thread] === view.thread || (view.command || view.process) && this.inProcess(view, thread);
    const listed = [...periods.keys()].filter(thread => periods[thread] || profile.compared || chosen(thread));
    const groups = (threads, nameOf) => [...Map.groupBy(threads, nameOf)].sort((a, b) => sum(b[1]) - sum(a[1]));
    const option = (label, threads, value, selected) => new Option(`${label} (${percent(sum(threads), whole)})`, value, false, selected);
    this.fillProcesses(view, listed, groups, option);

    const threads = listed.filter(thread => this.inProcess(view, thread)), menu = byId('thread');
    menu.replaceChildren(new Option(`All ${profile.compared ? 'commands' : 'threads'} (${threads.length})`, ''));
    const processes = groups(threads, thread => profile.processes[profile.processOf[thread]]);
    for (const [process, members] of processes) {
      const options = groups(members, thread => profile.threads[thread]).map(([name, own]) => option(name, own, name, name === view.thread));
      menu.append(...processes.length > 1 ? [this.group(process, options)] : options);
    }
  }

  group(label, options) {
    return Object.assign(element('optgroup', '', ...options), {label});
  }

  fillProcesses(view, listed, groups, option) {
    const {processOf, processes, commands} = this.profile, menu = byId('process');
    const count = new Set(listed.map(thread => processOf[thread])).size;
    menu.hidden = processes.length < 2;
    menu.replaceChildren(new Option(`All processes (${count})`));
    for (const [command, threads] of groups(listed, thread => commands[processOf[thread]])) {
      const options = groups(threads, thread => processes[processOf[thread]]).map(([process, own]) => {
        const made = option(process, own, '', process === view.process);
        made.dataset.process = process;
        return made;
      });
      if (options.length === 1 && command !== view.command) {
        menu.append(...options);
        continue;
      }
      const every = option(`Every ${command}`, threads, '', Boolean(command) && command === view.command);
      every.dataset.command = command;
      menu.append(this.group(command, [every, ...options]));
    }
  }
}

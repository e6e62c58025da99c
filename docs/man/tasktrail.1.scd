tasktrail(1) "tasktrail @VERSION@"

; fill.py writes the verbs and the options, from the table of operations.

# NAME

tasktrail - run a task's commands in a sandbox, and keep a trail of each

# SYNOPSIS

*tasktrail* _VERB_ [_ARGUMENTS_] [_OPTIONS_]

*tasktrail help* [_VERB_]

# DESCRIPTION

*tasktrail* runs shell commands in a Linux sandbox, and records each command, its output and the files that it
changed in a hash-chained SQLite trail. You can try several fixes on separate branches of a project, and promote the
one that works.

_store_
	The directory that holds the trail, the archive of files and output, and the private folders of open sessions.

_session_
	One task: a workspace, a policy that is frozen when it opens, and one hash chain of events.

_branch_
	A line of work. *main* is the workspace itself; any other is a candidate, a private copy in the store.

_step_
	One entry of the trail, numbered by _SEQ_ from 1.

_checkpoint_
	A name for a captured tree. It never moves. *open* makes *base*.

A _REV_ is a checkpoint's name, *@*_SEQ_ (the tree after that step), *@*_SEQ_*^* (the tree before it) or
*branch:*_NAME_ (that branch now). A duration _T_ is like 90, 1.5s, 250ms, 10m or 2h. A _SIZE_ is like 4096, 64K, 64M or
1G. A _GLOB_ follows *gitignore*(5).

# OPTIONS

Options go anywhere after the verb, as *--name* _VALUE_ or *--name=*_VALUE_. Every verb takes these:

@OPTIONS@

# VERBS

@VERBS@

# POLICY

The rules of a session. In a policy file, the names have \_ for -.

@POLICY@

# EXIT STATUS

*0*
	Done.

*1*
	A negative answer: *verify* found damage, *replay* differed, *bisect* found no step, *search* promoted nothing,
	*grep* found no match, or *doctor* found no usable backend.

*2*
	An error.

*exec* and *run* pass on the command's status instead; see above.

# ENVIRONMENT

*TASKTRAIL_STORE*, *XDG_STATE_HOME*, *HOME*
	Where the store is, unless *--store* is given.

*TASKTRAIL_SESSION*, *TASKTRAIL_BRANCH*
	For that session, the default branch.

*TASKTRAIL_BACKEND*
	The default backend.

*TASKTRAIL_IN_CONTAINER*
	If it is 1 and no backend is named, the backend is *container*.

*TASKTRAIL_CGROUP*
	A delegated cgroup v2, to enforce limits with.

*TASKTRAIL_LEASE_TOKEN*
	The token for a lease that has no handler, whose socket you serve.

*NO_COLOR*
	Turns colour off.

# FILES

_~/.local/state/tasktrail_
	The default store. *sqlite3*(1) can read the views of its _audit.db_.

_share/doc/tasktrail_
	The full manual and the examples, under the prefix that this is installed in.

# EXAMPLES

Try a fix on a copy of the current folder, and keep it if the tests pass:

```
tasktrail open fix --deadline 10m
tasktrail branch fix A
tasktrail exec fix -b A -c './fix.sh && make test' &&
    tasktrail promote fix A
tasktrail close fix
tasktrail log fix
```

# SEE ALSO

*bwrap*(1), *git-apply*(1), *sqlite3*(1)

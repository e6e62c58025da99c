# These programs are never instrumented: a sanitizer cannot link statically, and coverage data would be
# written inside the sandbox.
plain_options = ['b_sanitize=none', 'b_coverage=false', 'b_lto=false', 'b_pgo=off']
plain_args = cc.get_supported_arguments('-fno-sanitize=all', '-fno-profile-arcs', '-fno-test-coverage')

make_filter = executable('make-filter', 'make_filter.c',
  include_directories: includes,
  dependencies: dependency('libseccomp', version: '>= 2.5.2'),
  c_args: plain_args,
  override_options: plain_options)
guest_filter = custom_target('guest-filter', output: 'filter.c', command: [make_filter], capture: true)

guest_init = executable('tasktrail-init',
  files('answer_attributes.c', 'answer_files.c', 'answer_processes.c', 'answer_sockets.c', 'caller.c', 'calls.c',
        'capabilities.c', 'channel.c', 'complain.c', 'confine.c', 'descendants.c', 'inherited.c', 'init.c', 'job.c',
        'join.c', 'landlock.c', 'limit.c', 'places.c', 'pod.c', 'reaper.c', 'title.c', 'trace.c', 'trace_caller.c',
        'trace_files.c', 'trace_programs.c'),
  files('answer_network.c', 'answer_renames.c'),
  guest_filter,
  include_directories: includes,
  c_args: plain_args + ['-ffunction-sections', '-fdata-sections'],
  link_args: plain_args + ['-static', '-s', '-Wl,--gc-sections'],
  override_options: plain_options + ['b_pie=false'])

guest_programs = custom_target('guest-programs', input: guest_init, output: 'programs.c',
  command: [embed, '@OUTPUT@', 'guest_programs', '@INPUT@'])

static_with_json = {
  'include_directories': includes,
  'dependencies': dependency('jansson', static: true),
  'c_args': plain_args,
  'link_args': plain_args + ['-static', '-s', '-Wl,--gc-sections'],
  'override_options': plain_options + ['b_pie=false'],
}

ic_code = executable('ic-code', 'client.c', kwargs: static_with_json)

guest_client = custom_target('guest-client', input: ic_code, output: 'client_program.c',
  command: [embed, '@OUTPUT@', 'guest_client', '@INPUT@'])

guest_url = files('url.c')
request_url = executable('request-url', 'request_url.c', guest_url, kwargs: static_with_json)

guest_runner = custom_target('guest-runner', input: request_url, output: 'runner_program.c',
  command: [embed, '@OUTPUT@', 'guest_runner', '@INPUT@'])

on_host = {
  'include_directories': includes,
  'c_args': plain_args,
  'link_args': plain_args + ['-s'],
  'override_options': plain_options,
}

keeper = executable('tasktrail-keeper', files('complain.c', 'keeper.c'), kwargs: on_host)
relay = executable('tasktrail-relay', 'relay.c', kwargs: on_host)

keeper_programs = custom_target('keeper-programs', input: [keeper, relay], output: 'keeper_program.c',
  command: [embed, '@OUTPUT@', 'keeper_programs', '@INPUT@'])

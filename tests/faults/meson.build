# They go in front of the sanitizers' run-time library, so they cannot be built with them.
foreach name : ['filesystem', 'injector']
  shared_module(name, name + '.c', override_options: ['b_sanitize=none'],
                dependencies: cc.find_library('dl', required: false))
endforeach

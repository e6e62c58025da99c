cmocka = dependency('cmocka', required: false)

subdir('bench')
subdir('faults')
subdir('fuzz')

# Listed so that the linter knows how it is compiled.
executable('background', 'extra/background.c', link_with: library_shared, include_directories: includes,
           build_by_default: false)

# Unit tests, a folder per layer. `./dev test` runs them, and the end-to-end tests in e2e/.
if cmocka.found()
  foreach folder : ['base', 'archive', 'audit', 'mounts', 'session']
    subdir(folder)
  endforeach
endif

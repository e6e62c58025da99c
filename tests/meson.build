subdir('bench')
subdir('faults')
if import('fs').exists('fuzz/meson.build')
  subdir('fuzz')
endif

# Listed so that the linter knows how it is compiled.
executable('background', 'extra/background.c', link_with: library_shared, include_directories: includes,
           build_by_default: false)

# Unit tests, a folder per layer. `./dev test` runs them, and the end-to-end tests in e2e/.
cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

foreach folder : ['base', 'archive', 'audit', 'mounts', 'session']
  if import('fs').exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach

subdir('bench')
subdir('faults')
if import('fs').exists('fuzz/meson.build')
  subdir('fuzz')
endif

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

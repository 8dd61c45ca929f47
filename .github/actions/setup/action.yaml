name: Set up
description: Installs Python and Go, and restores the programs that the sandbox has built.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - uses: actions/setup-go@v6
      with:
        go-version: "^1.26.6"
        cache: false
    - uses: actions/cache@v5
      with:
        path: |
          ~/.cache/blueprint/tools
          ~/.cache/blueprint/files
        key: tools-${{ hashFiles('blueprint/base/tools/**', 'blueprint/sandbox/**') }}
    - name: Make room for the builds, and allow the namespaces that isolate model servers
      shell: bash
      run: |
        sudo rm -rf /usr/local/lib/android /usr/share/dotnet
        sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

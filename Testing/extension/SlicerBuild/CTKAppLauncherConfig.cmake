# The launcher is for running from a build tree, and is no part of the package.
macro(ctkAppLauncherConfigureForExecutable)
endmacro()

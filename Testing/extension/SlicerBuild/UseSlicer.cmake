set(EXTENSION_NAME ${PROJECT_NAME})
set(EXTENSION_SUPERBUILD_BINARY_DIR ${CMAKE_BINARY_DIR})
set(EXTENSION_BUILD_SUBDIRECTORY .)
set(EXTENSION_OPERATING_SYSTEM ${Slicer_OS})
set(EXTENSION_ARCHITECTURE ${Slicer_ARCHITECTURE})
set(BUILD_TESTING ON)
enable_testing()

foreach(macros
    ctkFunctionExtractOptimizedLibrary ctkMacroCompilePythonScript SlicerMacroBuildScriptedModule
    ExternalData SlicerMacroPythonTesting SlicerMacroConfigureGenericPythonModuleTests)
  include(${macros})
endforeach()
